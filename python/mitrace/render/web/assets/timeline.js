// Choosing a stretch of time: by dragging over any chart, or with the keys on the overview.

const TIMELINE_HINT = "Drag over a chart to narrow all below to that stretch. Keys: ← →, and Shift to widen.";

class Timeline {
  constructor(node) {
    Object.assign(this, { node }, carried(node));
    this.steps = this.times.length - 1;
    this.status = make("output");
    this.reset = make("button", { onclick: () => this.widen() }, "Whole trace");
    const controls = node.appendChild(make("p", { className: "stretch" }, this.status, this.reset));
    if (this.slowNs) controls.append(this.choiceOfRequests());
    this.veils = Array.from(document.querySelectorAll(".plot"), (plot) => this.enliven(plot));
    this.plot = Object.assign(node.querySelector(".plot"), {
      tabIndex: 0,
      role: "application",
      ariaLabel: TIMELINE_HINT,
    });
    this.plot.onkeydown = (event) => this.press(event);
  }

  choiceOfRequests() {
    this.onlySlow = make("input", { type: "checkbox" });
    this.onlySlow.onchange = () => visit({ only: this.onlySlow.checked ? "slow" : "" });
    return make("label", { className: "only-slow" }, this.onlySlow, "Only slow ", make("span", {}, "requests"));
  }

  /** The button goes, so the keys move to the chart. */
  widen() {
    visit(this.keys(0, this.steps));
    this.plot.focus({ preventScroll: true });
  }

  /** Gives the two rectangles that dim what is outside the stretch. */
  enliven(plot) {
    let anchor = null;
    const dragged = (event) => {
      const step = this.stepAt(plot, event);
      return this.keys(Math.min(anchor, step), Math.max(anchor, step) + 1);
    };
    plot.onpointerdown = (event) => {
      if (event.button !== 0) return;
      anchor = this.stepAt(plot, event);
      plot.setPointerCapture(event.pointerId);
    };
    plot.onpointermove = (event) => anchor !== null && choose(dragged(event));
    plot.onpointerup = (event) => {
      if (anchor !== null) visit(dragged(event));
      anchor = null;
    };
    // A finger that scrolls the page chooses nothing.
    plot.onpointercancel = () => ((anchor = null), readAddress());
    return [0, 1].map(() => {
      const veil = plot.appendChild(plot.querySelector(".backdrop").cloneNode());
      veil.setAttribute("class", "veil");
      return veil;
    });
  }

  stepAt(plot, event) {
    const box = plot.querySelector(".backdrop").getBoundingClientRect();
    const ns = ((event.clientX - box.left) / box.width) * this.offsets[this.steps];
    return Math.max(0, this.offsets.slice(0, -1).findLastIndex((offset) => offset <= ns));
  }

  press(event) {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.key === "Escape") this.widen();
    if (!by || event.altKey) return;
    event.preventDefault();
    let { first, end } = stretch ?? (by > 0 ? { first: -1, end: 0 } : { first: this.steps, end: this.steps + 1 });
    if (event.shiftKey && stretch) [first, end] = [first - (by < 0), end + (by > 0)];
    else [first, end] = [first + by, end + by];
    if (first >= 0 && end <= this.steps) visit(this.keys(first, end), true);
  }

  keys(first, end) {
    const isAll = first === 0 && end === this.steps;
    return isAll ? { from: "", to: "" } : { from: this.times[first], to: this.times[end] };
  }

  findStretch() {
    const first = Math.max(0, this.times.indexOf(address.get("from")));
    const to = this.times.lastIndexOf(address.get("to"));
    const end = to < 0 ? this.steps : to;
    stretch = first < end && end - first < this.steps ? { first, end } : null;
    slowOnly = Boolean(this.slowNs) && address.get("only") === "slow";
    // Now, since what shows must have its width before anything is drawn in it.
    document.documentElement.classList.toggle("slow-only", slowOnly);
    document.documentElement.classList.toggle("chosen", slowOnly || stretch !== null);
  }

  isChosen() {
    return stretch !== null;
  }

  show() {
    const { first, end } = stretch ?? { first: 0, end: this.steps };
    const place = (edge) => (100 * this.offsets[edge]) / this.offsets[this.steps];
    for (const [before, after] of this.veils) {
      before.setAttribute("width", `${place(first)}%`);
      after.setAttribute("x", `${place(end)}%`);
      after.setAttribute("width", `${100 - place(end)}%`);
    }
    this.reset.hidden = !stretch;
    if (this.onlySlow) this.onlySlow.checked = slowOnly;
    this.node.classList.toggle("narrowed", stretch !== null);
    if (!stretch) return this.status.replaceChildren(TIMELINE_HINT);
    this.status.replaceChildren(
      make("b", {}, UNITS.duration(this.offsets[end] - this.offsets[first])),
      make("code", {}, `--from ${this.times[first]} --to ${this.times[end]}`),
      make("span", {}, "Grey italics are of the whole trace."),
    );
  }
}

WIDGETS.set(".overview", Timeline);
