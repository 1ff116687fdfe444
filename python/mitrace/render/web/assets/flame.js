// The flame graph that the reader zooms, searches and inverts. It replaces flame_graph.py's drawing.

const ROW_PX = 20;
const MIN_FRAME_PX = 2;
const MIN_LABEL_PX = 22;
const FIRST_DEPTH = 40; // rows below the zoomed frame, until the reader asks for all
const SPARE_ROWS = 3; // of frames too narrow for a label, below the last that has one
const KIND_WORDS = {
  native: "native",
  kernel: "kernel",
  jit: "generated code",
  php: "PHP",
  python: "Python",
  ruby: "Ruby",
  java: "Java",
  javascript: "JavaScript",
  marker: "cause",
};
const FLAME_HINT = "Click a frame to zoom. Keys: arrows move, Enter zooms, / searches, Escape clears.";

class FlameGraph {
  constructor(still, place) {
    this.data = carried(still);
    const name = this.data.name || place || "";
    this.key = (what) => (name ? `${name}.${what}` : what);
    this.boxes = new Map(); // by node

    this.input = make("input", { type: "search", placeholder: "Search: text or /regex/", ariaLabel: "Search" });
    this.input.oninput = () => visit({ [this.key("search")]: this.input.value }, true);
    this.invert = make("input", { type: "checkbox" });
    this.invert.onchange = () =>
      visit({ [this.key("inverted")]: this.invert.checked ? "1" : "", [this.key("zoom")]: "" });
    this.reset = make("button", { onclick: () => this.zoom(this.root) }, "Reset zoom");
    this.deeper = make("button", { className: "deeper", onclick: () => this.deepen() });
    this.found = make("output");
    this.canvas = make("div", { className: "frames" });
    this.detail = make("p", { className: "flame-detail" });
    const invert = make("label", { title: "Innermost frames on top" }, this.invert, "Inverted");
    const toolbar = make("div", { className: "flame-toolbar" }, this.found, this.input, invert, this.reset);
    const head = make("div", { className: "head" }, make("h3", {}, this.data.title), toolbar);
    this.node = make("div", { className: "flame" }, head, this.legend(), this.canvas, this.deeper, this.detail);
    this.listen();
    this.replace(still);
  }

  replace(still) {
    const root = document.documentElement;
    if (root.localName === "html") return still.replaceWith(this.node);
    const holder = document.createElementNS(root.namespaceURI, "foreignObject");
    holder.setAttribute("width", "100%");
    holder.setAttribute("height", "100%");
    holder.append(this.node);
    still.parentNode.replaceWith(holder);
    this.fit = () => root.setAttribute("height", this.node.offsetHeight);
  }

  legend() {
    const { functions, before } = this.data;
    const keys = before
      ? [["grew", "grew"], ["shrank", "shrank"]]
      : Object.entries(KIND_WORDS).filter(([kind]) => functions.some((it) => it[1] === kind));
    if (functions.some((it) => it[2])) keys.push(["label inlined", "inlined"]);
    const key = ([style, words]) => make("span", {}, make("i", { className: `is-${style}` }), words);
    this.meaning = make("span", { className: "meaning" });
    return make("p", { className: "legend" }, ...keys.map(key), this.meaning);
  }

  listen() {
    const { canvas } = this;
    const nodeOf = (event) => event.target.closest(".frame")?.flameNode;
    canvas.onclick = (event) => nodeOf(event) && this.zoom(nodeOf(event));
    canvas.onmouseover = (event) => this.describe(nodeOf(event));
    canvas.onmouseleave = () => this.describe(document.activeElement?.flameNode);
    canvas.addEventListener("focusin", (event) => this.describe(nodeOf(event)));
    canvas.onkeydown = (event) => this.press(event, nodeOf(event));
    this.node.onkeydown = (event) => {
      if (event.key !== "Escape") return;
      visit({ [this.key("search")]: "", [this.key("zoom")]: "" });
      this.moveTo(this.root);
    };
    addEventListener("resize", () => this.show());
    addEventListener("beforeprint", () => ((this.isPrinted = true), this.show()));
    addEventListener("afterprint", () => ((this.isPrinted = false), this.show()));
  }

  press(event, node) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const row = [...this.boxes.keys()].filter((it) => it.depth === node.depth);
    const action = {
      ArrowUp: () => this.moveTo(node.caller),
      ArrowDown: () => {
        if (node.depth === this.lastRow) this.showAllRows();
        this.moveTo(node.widestCallees().find((it) => this.boxes.has(it)));
      },
      ArrowLeft: () => this.moveTo(row[row.indexOf(node) - 1]),
      ArrowRight: () => this.moveTo(row[row.indexOf(node) + 1]),
      Enter: () => this.zoom(node),
      " ": () => this.zoom(node),
      "/": () => this.input.select(),
    }[event.key];
    if (action) event.preventDefault();
    action?.();
  }

  moveTo(node, options) {
    this.boxes.get(node)?.focus(options);
  }

  zoom(node) {
    visit({ [this.key("zoom")]: node.path });
    this.moveTo(node, { preventScroll: true });
  }

  showAllRows() {
    this.showsAllRows = true;
    this.show();
  }

  /** The button goes, so the keys move to the first frame that it hid. */
  deepen() {
    const { lastRow } = this;
    this.showAllRows();
    this.moveTo([...this.boxes.keys()].find((it) => it.depth > lastRow), { preventScroll: true });
  }

  isChosen() {
    return ["zoom", "search", "inverted"].some((what) => address.has(this.key(what)));
  }

  show() {
    const [zoom, query, inverted] = ["zoom", "search", "inverted"].map((it) => address.get(this.key(it)) ?? "");
    const grown = JSON.stringify([stretch, inverted]);
    const drawn = JSON.stringify([grown, zoom, query, innerWidth, slowOnly, this.showsAllRows, this.isPrinted]);
    if (grown !== this.grown) this.root = flameTree(this.data, inverted);
    if (drawn === this.drawn) return;
    Object.assign(this, { grown, drawn, focus: this.root.find(zoom) });
    if (this.input.value !== query) this.input.value = query;
    this.invert.checked = inverted !== "";
    this.reset.disabled = this.focus === this.root;
    const order = inverted ? "Callees are above their callers" : "Callers are above their callees";
    const width = this.data.before ? "the greater of before and after" : `${this.data.bytes ? "memory" : "time"}, ${this.amount(this.focus.weight)} in all`;
    this.meaning.textContent = `${order}. Width is ${width}.`;
    this.draw(this.search(query));
    this.describe(null);
    this.fit?.();
  }

  search(query) {
    let test = () => false;
    try {
      test = matcher(query);
      const share = query && this.focus.matchedWidth(test) / this.focus.width;
      this.found.textContent = query && (share ? `${fixed(100 * share, 1)}% of this view` : "No match");
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      this.found.textContent = "Not a valid pattern";
    }
    this.node.classList.toggle("searching", query !== "");
    return test;
  }

  draw(test) {
    const { focus } = this;
    const graphPx = this.canvas.clientWidth || innerWidth;
    const labelled = focus.deepestOfWidth((MIN_LABEL_PX / graphPx) * focus.width);
    // Paper has no button for the rest, so it gets every row that can be read.
    const usualRow = Math.min(this.isPrinted ? Infinity : focus.depth + FIRST_DEPTH, labelled + SPARE_ROWS);
    const lastRow = (this.lastRow = this.showsAllRows ? Infinity : usualRow);
    this.boxes.clear();
    const place = (node, left, share) => {
      const box = this.box(node, share * graphPx >= MIN_LABEL_PX);
      box.classList.toggle("match", node.matches(test));
      box.classList.toggle("caller", node.depth < focus.depth);
      box.tabIndex = node === focus ? 0 : -1;
      Object.assign(box.style, { left: `${100 * left}%`, width: `${100 * share}%`, top: `${node.depth * ROW_PX}px` });
      this.boxes.set(node, box);
    };
    for (let node = focus.caller; node; node = node.caller) place(node, 0, 1);
    // Row by row, so that the boxes of one row are in their order.
    let depth = focus.depth;
    for (let row = focus.width ? [[focus, 0]] : []; row.length > 0; depth++) {
      const next = [];
      for (let [node, left] of row) {
        if (depth <= lastRow) place(node, left, node.width / focus.width);
        for (const callee of node.widestCallees()) {
          if ((callee.width / focus.width) * graphPx < MIN_FRAME_PX) break;
          next.push([callee, left]);
          left += callee.width / focus.width;
        }
      }
      row = next;
    }
    this.canvas.replaceChildren(...(depth ? this.boxes.values() : ["No stacks were sampled in this stretch."]));
    this.canvas.style.height = `${Math.max(1, Math.min(depth, lastRow + 1)) * ROW_PX}px`;
    this.deeper.hidden = depth <= lastRow + 1;
    this.deeper.textContent = `Show all ${depth} rows`;
  }

  box(node, isLabelled) {
    const box = make("div", { className: `frame is-${node.kind}`, role: "button", flameNode: node });
    if (this.data.before) {
      const change = (node.weight - node.before) / Math.max(node.weight, node.before);
      box.className = `frame is-${change > 0 ? "grew" : change < 0 ? "shrank" : "label"}`;
      box.style.setProperty("--strength", `${10 + 60 * Math.abs(change)}%`);
    }
    box.classList.toggle("inlined", node.inlined);
    box.ariaLabel = `${node.name}, ${this.figures(node)}`;
    if (isLabelled) {
      box.append(make("span", {}, node.name));
      const [source] = node.heaviestSources()[0] ?? [];
      if (source) box.append(make("small", {}, source.split("/").pop()));
    }
    return box;
  }

  amount(weight) {
    return this.data.bytes ? UNITS.size(weight) : UNITS.duration(weight);
  }

  figures(node) {
    if (this.data.before) return `${UNITS.duration(node.before)} → ${UNITS.duration(node.weight)}`;
    return `${this.amount(node.weight)}, ${UNITS.percent(node.width / this.root.width)}`;
  }

  describe(node) {
    if (!this.boxes.has(node)) return this.detail.replaceChildren(make("span", { className: "hint" }, FLAME_HINT));
    const sources = node.heaviestSources();
    const shared = ([source, width]) => (sources[1] ? `${source} ${UNITS.percent(width / node.width)}` : source);
    const more = [KIND_WORDS[node.kind], node.inlined && "inlined", sources.slice(0, 4).map(shared).join(", ")];
    const words = [make("b", {}, this.figures(node)), make("code", {}, node.name), more.filter(Boolean).join(" · ")];
    this.detail.replaceChildren(...words);
    this.boxes.get(node).title = `${node.name}\n${this.figures(node)}\n${words[2]}`;
  }
}

WIDGETS.set(".still-flame[data-carried]", FlameGraph);
