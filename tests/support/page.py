"""Reading the HTML page in a browser, and holding one page against another."""

import re
from collections import defaultdict
from typing import NamedTuple

# Each line that shows, as its place, its words, and its figures with how each is marked.
LINES = """() => {
  for (const it of document.querySelectorAll(".table-foot button:not([hidden])")) {
    if (it.textContent.startsWith("Show all")) it.click();
  }
  const isFigure = (it) =>
    it.matches(".value, .breakdown") || (it.matches(".wording") && !carried(it).formula);
  const inside = (node) => [...node.childNodes].map(words).join(node.cells ? " | " : "");
  const words = (node) => node.data ?? (isFigure(node) ? "{}" : inside(node));
  const figure = (it) => {
    const mark = ["whole", "rough"].find((style) => it.classList.contains(style)) ?? "";
    return it.matches("progress") ? [] : [[it.textContent, mark]];
  };
  const lines = [], shows = (it) => it.checkVisibility() && !it.closest(".of-whole");
  const title = (node) => words(node.closest(".card")?.querySelector("h3") ?? new Text());
  const place = (node) => `${node.closest("section")?.id}: ${title(node)}`;
  const LINES = "tbody tr, .lane, h3, .symptom, .caveat, .head .aside, .request";
  for (const line of [...document.querySelectorAll(LINES)].filter(shows)) {
    const figures = [...line.querySelectorAll("*")].filter(isFigure).flatMap(figure);
    lines.push([place(line), words(line), figures]);
  }
  for (const row of [...document.querySelectorAll(".plot .row")].filter(shows)) {
    const lengths = row.querySelector("title").textContent.split(" of ")[1];
    lines.push([place(row), lengths, figure(row.querySelector(".total"))]);
  }
  const path = (node) => (node ? `${path(node.caller)};${node.name}` : "");
  for (const box of [...document.querySelectorAll(".frame")].filter(shows)) {
    lines.push([place(box), path(box.flameNode), [[`${box.flameNode.weight}`, ""]]]);
  }
  return lines;
}"""
UNITS = {"": 1, "%": 0.01, "ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1}


class Figure(NamedTuple):
    text: str
    mark: str  # "whole" if it is the whole trace's, and "rough" after a "≈"

    @property
    def amounts(self):
        """Each number in it, by the words before it. A time is in seconds."""
        found = re.findall(r"([a-z][a-z. ]*)?<?(\d[\d.,]*) ?(%|[nµm]?s\b|)", self.text)
        return {name: float(it.replace(",", "")) * UNITS[unit] for name, it, unit in found}


def lines(shown):
    """{place: {words: figures}}, with every row of every table."""
    found = defaultdict(dict)
    for place, words, figures in shown.evaluate(LINES):
        found[place][words] = [Figure(*it) for it in figures]
    return dict(found)


def options(shown):
    return shown.locator(".stretch code").inner_text().split()


def column(card, at):
    return card.locator(f"tbody td:nth-child({at})").all_inner_texts()


def titled(shown, title):
    return shown.locator(".card", has=shown.get_by_role("heading", name=title, exact=True))


def choose(shown, start, end):
    """From one edge between steps to another, which may count from the end. Gives the options."""
    times = shown.evaluate("carried(document.querySelector('.overview')).times")
    shown.evaluate("chosen => visit(chosen)", {"from": times[start], "to": times[end]})
    return options(shown)
