// What the parts of a page share. All that the reader has chosen is in the address, so that a link
// shares it. Names from traced processes are only ever written as text.
"use strict";

const XHTML = "http://www.w3.org/1999/xhtml";

/** By selector, the class that brings an element to life. Each has `show()`. */
const WIDGETS = new Map();
const widgets = [];
let address = new URLSearchParams();
/** The chosen steps, as `{first, end}` where `end` is one past the last. Null for all of them. */
let stretch = null;
/** Whether only the slow requests are shown. */
let slowOnly = false;
let carried = () => undefined;

/** For a widget that changes only with the stretch, or with the choice of requests. */
class Narrowing {
  show() {
    const key = JSON.stringify([stretch, slowOnly]);
    if (key !== this.shown) this.narrow();
    this.shown = key;
  }
}

function make(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElementNS(XHTML, tag), properties);
  made.append(...children);
  return made;
}

/** Shows these changes to the address. An empty value removes its key. */
function choose(changes) {
  for (const [key, value] of Object.entries(changes)) {
    if (value) address.set(key, value);
    else address.delete(key);
  }
  showAll();
}

/** As `choose`, and writes the address. The Back button undoes it, unless `replace` is set. */
function visit(changes, replace = false) {
  choose(changes);
  const hash = `#${address.toString().replaceAll("%3A", ":")}`;
  if (hash !== (location.hash || "#")) history[replace ? "replaceState" : "pushState"](null, "", hash);
}

function showAll() {
  widgets.forEach((widget) => widget.findStretch?.());
  widgets.forEach((widget) => widget.show());
}

function readAddress() {
  address = new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
  showAll();
}

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

unpack(document.currentScript.dataset.packed).then((data) => {
  carried = (node) => data[node.dataset.carried];
  for (const [selector, Widget] of WIDGETS) {
    document.querySelectorAll(selector).forEach((node, at) => widgets.push(new Widget(node, at)));
  }
  readAddress();
  addEventListener("popstate", readAddress);
  // A link to a section must not take the reader's choices out of the address.
  for (const link of document.querySelectorAll("nav a")) {
    link.onclick = (event) => {
      if (address.toString() === "") return;
      event.preventDefault();
      document.getElementById(link.hash.slice(1)).scrollIntoView();
    };
  }
  widgets.findLast((widget) => widget.isChosen?.())?.node.scrollIntoView();
  document.documentElement.classList.add("live");
});
