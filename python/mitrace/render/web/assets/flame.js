// Zoom and search for the graphs that flame_graph.py draws. Names are only ever read and written
// as textContent.
"use strict";

const MIN_LABEL_PX = 24;

/** Plain text matches anywhere in a name, in any case. Between slashes it is a pattern. */
function matcher(query) {
  const pattern = /^\/(.+)\/$/.exec(query);
  if (pattern) {
    const expression = new RegExp(pattern[1]);
    return (name) => expression.test(name);
  }
  return (name) => query !== "" && name.toLowerCase().includes(query.toLowerCase());
}

class FlameGraph {
  constructor(graph) {
    this.graph = graph;
    this.input = graph.querySelector("input");
    this.reset = graph.querySelector("button");
    this.frames = Array.from(graph.querySelectorAll(".frame"), (node) => {
      const [depth, left, width] = node.dataset.place.split(" ").map(Number);
      return { node, depth, left, width, name: node.querySelector("text").textContent };
    });
    if (this.frames.length > 0) {
      this.listen();
      this.zoom(this.frames[0]);
      graph.classList.add("live");
    }
  }

  listen() {
    const detail = this.graph.querySelector(".flame-detail");
    const hint = `${detail.textContent} Click a frame to zoom.`;
    detail.textContent = hint;
    for (const frame of this.frames) {
      frame.node.onclick = () => this.zoom(frame);
      frame.node.onmouseenter = () => (detail.textContent = frame.node.firstChild.textContent);
      frame.node.onmouseleave = () => (detail.textContent = hint);
    }
    this.input.oninput = () => this.search();
    this.reset.onclick = () => this.zoom(this.frames[0]);
    window.addEventListener("resize", () => this.zoom(this.focus));
    window.addEventListener("keydown", (event) => {
      if (event.key === "Escape") {
        this.input.value = "";
        this.zoom(this.frames[0]);
      }
    });
  }

  zoom(focus) {
    this.focus = focus;
    const graphPx = this.graph.width.baseVal.value;
    for (const frame of this.frames) {
      const left = Math.max(frame.left, focus.left);
      const right = Math.min(frame.left + frame.width, focus.left + focus.width);
      const share = (right - left) / focus.width;
      frame.shown = share > 0;
      frame.node.classList.toggle("outside", !frame.shown);
      if (frame.shown) {
        frame.node.classList.toggle("caller", frame.depth < focus.depth);
        frame.node.classList.toggle("narrow", share * graphPx < MIN_LABEL_PX);
        frame.node.setAttribute("x", `${(100 * (left - focus.left)) / focus.width}%`);
        frame.node.setAttribute("width", `${100 * share}%`);
      }
    }
    this.reset.disabled = focus.depth === 0;
    this.search();
  }

  search() {
    const output = this.graph.querySelector("output");
    const query = this.input.value;
    let matches;
    try {
      matches = matcher(query);
    } catch {
      output.textContent = "Not a valid pattern";
      return;
    }
    // Callees follow their caller, so a match inside another starts before `counted` ends.
    let counted = 0;
    let matched = 0;
    for (const frame of this.frames) {
      const found = frame.depth > 0 && matches(frame.name);
      frame.node.classList.toggle("match", found);
      if (found && frame.shown && frame.left >= counted) {
        counted = frame.left + frame.width;
        matched += Math.min(frame.width, this.focus.width);
      }
    }
    const percent = ((100 * matched) / this.focus.width).toFixed(1);
    output.textContent = query && (matched ? `${percent}% of this view` : "No match");
    this.graph.classList.toggle("searching", query !== "");
  }
}

document.querySelectorAll(".flame").forEach((graph) => new FlameGraph(graph));
