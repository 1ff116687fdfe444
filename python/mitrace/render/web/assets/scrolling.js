// A table that is wider than the window says so, since a phone shows no scroll bar.

class Scrolling {
  constructor(box) {
    const hint = make("p", { className: "scroll-hint", hidden: true }, "Scroll sideways for more →");
    box.before(hint);
    const resized = new ResizeObserver(() => {
      hint.hidden = box.scrollWidth <= box.clientWidth + 1;
      if (hint.hidden) box.removeAttribute("tabindex");
      else box.tabIndex = 0;
    });
    for (const node of [box, box.firstElementChild]) resized.observe(node);
  }

  show() {}
}

WIDGETS.set(".scrolls", Scrolling);
