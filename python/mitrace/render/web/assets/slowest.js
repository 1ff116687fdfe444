// The slowest requests of the stretch, as timelines that open onto their stacks.

const FIRST_REQUESTS = 5;

class Slowest extends Narrowing {
  constructor(node) {
    super();
    Object.assign(this, carried(node));
    this.drawn = new Map(); // by request, so that one that is open stays so
    this.list = make("div");
    this.status = make("output");
    this.more = make("button", { onclick: () => ((this.showsAll = !this.showsAll), this.narrow()) });
    node.replaceChildren(this.list, make("p", { className: "table-foot" }, this.status, this.more));
  }

  narrow() {
    const chosen = inStretch(this.steps).flat().filter((it) => !slowOnly || it.ns >= this.slowNs);
    const found = chosen.sort((one, other) => other.ns - one.ns).slice(0, this.most);
    const shown = this.showsAll ? found : found.slice(0, FIRST_REQUESTS);
    for (const request of shown) {
      if (!this.drawn.has(request)) this.drawn.set(request, this.timeline(request));
      this.drawn.get(request).querySelector(".track").style.width = `${(100 * request.ns) / found[0].ns}%`;
    }
    this.list.replaceChildren(...shown.map((it) => this.drawn.get(it)));
    this.status.textContent = found.length ? "Open a request to see its stacks." : "Nothing in this stretch";
    this.more.textContent = this.showsAll ? "Show fewer" : `Show all ${found.length}`;
    this.more.hidden = found.length <= FIRST_REQUESTS;
  }

  timeline(request) {
    const ranked = request.spans.toSorted((one, other) => other.ns - one.ns);
    const telling = ranked.find((it) => it.own);
    const steps = request.spans.map((span) => this.step(request, span, span === telling));
    const bars = request.spans.map((span, at) => {
      const bar = make("i", { className: span.part, title: `${span.words}: ${UNITS.duration(span.ns)}` });
      bar.style.flexGrow = span.ns / request.ns;
      bar.onclick = () => steps.forEach((step, other) => (step.open = other === at));
      return bar;
    });
    const summary = make(
      "summary",
      {},
      make("time", {}, request.at),
      make("b", {}, UNITS.duration(request.ns)),
      make("span", {}, make("span", { className: "track" }, ...bars)),
      make("span", { className: "mostly" }, ranked[0]?.words ?? ""),
    );
    const reader = request.tid ? `, read by thread ${request.tid}` : "";
    const about = make("p", { className: "aside" }, `On ${request.local}${reader}`);
    const opened = make("details", { className: "request" }, summary, about, ...steps);
    // A click on a span shows that span, and closes nothing.
    summary.onclick = (event) => {
      if (opened.open && bars.includes(event.target)) event.preventDefault();
    };
    return opened;
  }

  step(request, span, open) {
    const before = request.spans.slice(0, request.spans.indexOf(span));
    const bar = make("i", { className: span.part });
    bar.style.marginLeft = `${(100 * sum(before.map((it) => it.ns))) / request.ns}%`;
    bar.style.width = `${(100 * span.ns) / request.ns}%`;
    const summary = make(
      "summary",
      {},
      make("span", { className: "share" }, UNITS.percent(span.ns / request.ns)),
      make("b", {}, UNITS.duration(span.ns)),
      make("span", { className: "placed" }, bar),
      make("span", { className: "mostly" }, span.words),
    );
    return make("details", { className: "span", open }, summary, this.stack(span));
  }

  /** The innermost frame first, as a stack trace has it. A runtime's native ones are folded away. */
  stack(span) {
    const frames = this.stacks[span.stack].map((it) => this.frames[it]).reverse();
    if (frames.length === 0) return make("p", { className: "stack aside" }, span.where || "No stack was taken.");
    const isRuntime = frames.some(([, , , isOfLanguage]) => isOfLanguage);
    const lines = frames.map(([name, kind, source, isOfLanguage]) => {
      const words = [make(name === span.own ? "b" : "span", {}, name), make("small", {}, source)];
      return make("li", { className: `is-${kind}`, hidden: isRuntime && !isOfLanguage }, ...words);
    });
    const folded = lines.filter((it) => it.hidden);
    const more = make("button", { hidden: folded.length === 0 }, "Show native frames");
    more.onclick = () => {
      folded.forEach((it) => (it.hidden = !it.hidden));
      more.textContent = `${folded[0].hidden ? "Show" : "Hide"} native frames`;
    };
    return make("div", { className: "stack" }, make("ol", {}, ...lines), more);
  }
}

WIDGETS.set(".slowest", Slowest);
