// Figures that follow the stretch, and tables that sort and filter.

const FIRST_ROWS = 10;
const FILTER_FROM_ROWS = 5;
const ROUGH = "An estimate, summed step by step. A report of this stretch may differ a little.";
const MIN_PART_SHARE = 0.01; // as in panels/panel.py

class Figure extends Narrowing {
  constructor(node) {
    super();
    Object.assign(this, { node, data: carried(node), whole: node.textContent });
    node.figure = this;
    this.value = this.data.value;
  }

  narrow() {
    const { node, data } = this;
    this.value = valueOf(data);
    if (node.localName === "progress") {
      node.value = this.value;
    } else if (data.formula) {
      const narrowed = this.value === null ? "n/a" : UNITS[data.unit](this.value);
      const text = stretch ? narrowed : this.whole;
      if (node.textContent !== text) node.textContent = text;
      mark(node, "rough", Boolean(this.value) && isRough(data.formula), ROUGH);
    } else if (data.value !== null) {
      mark(node, "whole", stretch !== null, "Of the whole trace");
    }
  }
}

class Wording extends Narrowing {
  constructor(node) {
    super();
    Object.assign(this, { node, whole: node.textContent }, carried(node));
  }

  narrow() {
    if (this.formula) this.node.textContent = stretch ? workOut(this.formula) : this.whole;
    else mark(this.node, "whole", stretch !== null, "Of the whole trace");
  }
}

function mark(node, style, isOn, title) {
  if (node.classList.contains(style) !== isOn) node.title = node.classList.toggle(style) ? title : "";
}

class Breakdown extends Narrowing {
  constructor(node) {
    super();
    Object.assign(this, { node, parts: carried(node) });
  }

  narrow() {
    const parts = this.parts.map((it) => ({ ...it, ns: valueOf(it) }));
    const wholeNs = sum(parts.map((it) => it.ns));
    const large = parts.filter((it) => it.ns > MIN_PART_SHARE * wholeNs);
    const words = (it) => `${it.words} ${UNITS.percent(it.ns / wholeNs)}`;
    const bar = make("span", { className: "stacked" });
    for (const it of large) {
      bar.appendChild(make("i", { className: it.part, title: words(it) })).style.flex = it.ns / wholeNs;
    }
    mark(this.node, "rough", wholeNs > 0 && isRough(this.parts[0].formula), ROUGH);
    large.sort((one, other) => other.ns - one.ns);
    this.node.replaceChildren(bar, large.slice(0, 3).map(words).join(", "));
  }
}

class Table extends Narrowing {
  constructor(table) {
    super();
    this.body = table.tBodies[0];
    this.rows = Array.from(this.body.rows, (node) => ({
      node,
      figures: Array.from(node.cells, (cell) => cell.querySelector(".value")?.figure),
    }));
    this.heads = Array.from(table.tHead.rows[0].cells);
    this.order = null; // the reader's own, as {column, descending}
    this.ranking = table.classList.contains("ranked") ? this.findRanking() : null;
    this.heads.forEach((head, column) => {
      if (head.textContent === "" || this.rows.length < 2) return;
      const onclick = () => this.sortBy(column);
      // A browser that repeats the headings on each sheet of paper leaves their buttons out.
      const printed = make("span", { className: "printed" }, head.textContent);
      head.replaceChildren(make("button", { title: "Sort", onclick }, head.textContent), printed);
    });

    const oninput = () => this.narrow();
    this.filter = make("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter rows", oninput });
    this.status = make("output");
    this.more = make("button", { onclick: () => ((this.showsAll = !this.showsAll), this.narrow()) });
    const box = table.parentNode;
    box.after(make("p", { className: "table-foot" }, this.status, this.more));
    const title = box.previousElementSibling;
    if (title && this.rows.length >= FILTER_FROM_ROWS && !box.classList.contains("account")) {
      box.before(make("div", { className: "head" }, title, this.filter));
    }
  }

  /** The column by which the rows are ranked anew for a stretch: a time if it can be. */
  findRanking() {
    const score = (_, column) => {
      const figures = this.rows.map((row) => row.figures[column]);
      if (!figures.every((it) => it?.data.formula)) return 0;
      const falls = figures.every((it, at) => at === 0 || it.value <= figures[at - 1].value);
      return 1 + 2 * falls + (figures[0]?.data.unit === "duration");
    };
    const scores = this.heads.map(score);
    return { column: scores.indexOf(Math.max(...scores)), descending: true };
  }

  sortBy(column) {
    const again = this.order?.column === column;
    const hasFigures = this.rows.some((row) => row.figures[column]);
    this.order = { column, descending: again ? !this.order.descending : hasFigures };
    this.narrow();
  }

  sorted({ column, descending }) {
    const value = (row) => row.figures[column]?.value ?? -Number.MAX_VALUE;
    const words = (row) => row.node.cells[column].textContent;
    const collator = new Intl.Collator("en", { numeric: true });
    const compare = this.rows.some((row) => row.figures[column])
      ? (one, other) => value(one) - value(other)
      : (one, other) => collator.compare(words(one), words(other));
    return this.rows.toSorted((one, other) => (descending ? -1 : 1) * compare(one, other));
  }

  narrow() {
    const order = this.order ?? (stretch && this.ranking);
    this.heads.forEach((head, column) => {
      const direction = order?.descending ? "descending" : "ascending";
      head.ariaSort = order?.column === column ? direction : null;
    });
    const present = (order ? this.sorted(order) : this.rows).filter((row) => !stretch || happened(row));
    const query = this.filter.value.trim().toLowerCase();
    const found = present.filter((row) => row.node.textContent.toLowerCase().includes(query));
    const first = found.filter((row, at) => at < FIRST_ROWS || row.node.classList.contains("stays"));
    const shown = this.showsAll ? found : first;
    this.body.replaceChildren(...shown.map((row) => row.node));

    const counted = `${UNITS.number(shown.length)} of ${UNITS.number(present.length)} rows`;
    this.status.textContent = shown.length < present.length ? counted : "";
    if (stretch && present.length === 0) this.status.textContent = "Nothing in this stretch";
    this.more.textContent = this.showsAll ? "Show fewer" : `Show all ${UNITS.number(found.length)}`;
    this.more.hidden = found.length === first.length;
  }
}

function happened({ node, figures }) {
  const narrowed = figures.filter((it) => it?.data.formula);
  return narrowed.length === 0 || narrowed.some((it) => it.value) || node.querySelector(".stacked i");
}

WIDGETS.set(".value", Figure).set(".wording", Wording).set(".breakdown", Breakdown).set("table.rows", Table);
