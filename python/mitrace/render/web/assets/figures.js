// Figures as units.py writes them, and the formulas of panels/steps.py and panels/wordings.py.

/** Like Python, which rounds a tie to the even digit. */
function fixed(value, decimals) {
  const exact = Math.abs(value).toFixed(30);
  const isTie = new RegExp(`\\.\\d{${decimals}}50*$`).test(exact);
  const rounded = isTie ? value : Number(value.toFixed(decimals));
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  fixed[decimals] ??= new Intl.NumberFormat("en-US", { ...digits, roundingMode: "halfEven" });
  return fixed[decimals].format(rounded);
}

const UNITS = {
  duration(ns) {
    for (const [scale, unit] of [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]]) {
      if (Math.abs(ns) >= 0.9995 * scale) {
        const size = Math.abs(ns / scale);
        return `${fixed(ns / scale, size < 9.995 ? 2 : size < 99.95 ? 1 : 0)} ${unit}`;
      }
    }
    return ns ? `${fixed(ns, 0)} ns` : "0";
  },
  size(bytes) {
    for (const [scale, unit] of [[2 ** 30, "GB"], [2 ** 20, "MB"], [2 ** 10, "KB"]]) {
      const size = bytes / scale;
      if (size >= 1) return `${fixed(size, size < 9.995 ? 2 : size < 99.95 ? 1 : 0)} ${unit}`;
    }
    return `${fixed(bytes, 0)} B`;
  },
  percent(share) {
    if (share > 0 && share < 0.001) return "<0.1%";
    return `${fixed(100 * share, share > 0 && share < 0.0995 ? 1 : 0)}%`;
  },
  number: (value) => fixed(value, 0),
};

const sum = (numbers) => numbers.reduce((total, it) => total + it, 0);
const inStretch = (steps) => (stretch ? steps.slice(stretch.first, stretch.end) : steps);

/** As in model/histogram.py. */
function bucketStart(bucket) {
  const shift = Math.max(0, Math.floor(bucket / 32) - 1);
  return (bucket - shift * 32) * 2 ** shift;
}

/** Each step has its buckets and their counts in turn. */
function quantile(share, longest, ...steps) {
  const counts = [];
  for (const step of inStretch(steps)) {
    for (let at = 0; at < step.length; at += 2) {
      counts[step[at]] = (counts[step[at]] ?? 0) + step[at + 1];
    }
  }
  let remaining = Math.max(1, Math.ceil(share * sum(counts)));
  const bucket = counts.findIndex((count) => (remaining -= count ?? 0) <= 0);
  const middle = Math.floor((bucketStart(bucket) + bucketStart(bucket + 1)) / 2);
  return bucket < 0 ? null : Math.min(middle, workOut(longest));
}

const divided = (part, whole) => (whole > 0 ? part / whole : 0);

/** Of pairs of a name and a formula, those that have an amount, the largest first. */
function ranked(terms) {
  const amounts = terms.map(([name, amount]) => [name, workOut(amount)]);
  return amounts.filter((it) => it[1] > 0).sort((one, other) => other[1] - one[1]);
}

/** Each process has its words, and then the amounts by which it ranks. */
function ofHeaviest(otherwise, ...processes) {
  const told = processes.map((terms) => terms.map(workOut)).filter(([words]) => words);
  const byWeight = (one, other) => other.slice(1).map((it, at) => it - one[at + 1]).find(Boolean) ?? 0;
  return told.sort(byWeight)[0]?.[0] ?? otherwise;
}

function leading(unit, most, least, leastOfFirst, ...terms) {
  const first = ranked(terms).slice(0, most);
  const large = first.filter(([, amount]) => amount >= Math.max(least, leastOfFirst * first[0][1]));
  return large.map(([name, amount]) => `${name} ${UNITS[unit](amount)}`).join(", ") || "none";
}

const OPERATIONS = {
  text: (words) => words,
  noun: (word, count) => (workOut(count) === 1 ? word : `${word}s`),
  of_heaviest: ofHeaviest,
  leading,
  largest(ifMore, ...terms) {
    const [first, second] = ranked(terms);
    return (first?.[0] ?? "") + (second ? ifMore : "");
  },
  listing(most, things, ...terms) {
    const names = ranked(terms).map(([name]) => name);
    return names.length > most ? `${names.length} ${things}` : names.join(", ") || `no ${things}`;
  },
  sum: (...steps) => sum(inStretch(steps)),
  fitted: (...steps) => sum(inStretch(steps)),
  quotient: (amount, count) => (workOut(count) ? workOut(amount) / workOut(count) : null),
  max: (...steps) => Math.max(...inStretch(steps)) || null,
  last: (...steps) => inStretch(steps).findLast((it) => it !== null) ?? 0,
  quantile,
  plus: (...terms) => sum(terms.map(workOut)),
  to_tenths: (amount) => Number(workOut(amount).toFixed(1)),
  least: (one, other) => Math.min(workOut(one), workOut(other)),
  product: (one, other) => workOut(one) * workOut(other),
  share: (part, whole) => Math.min(1, Math.max(0, divided(workOut(part), workOut(whole)))),
  rest: (share) => 1 - workOut(share),
  per_second: (count, ns) => divided(workOut(count) * 1e9, workOut(ns)),
};

function workOut([operation, ...terms]) {
  return OPERATIONS[operation](...terms);
}

/** Whether a report of the stretch, which fits its estimates to the totals anew, may differ a little. */
function isRough(formula) {
  const isFitted = (term) => Array.isArray(term) && (term[0] === "fitted" || term.some(isFitted));
  return stretch !== null && stretch.end - stretch.first > 1 && isFitted(formula);
}

/** Of the stretch, if it can be had. Null if nothing was measured. */
function valueOf(figure) {
  return stretch && figure.formula ? workOut(figure.formula) : figure.value;
}
