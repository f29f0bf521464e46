// The table of the current joint's measures, each with a gauge.

import { createElement, createSwatch, getElement } from "./dom.js";

const VERDICT_SYMBOLS = { OK: "✓ ", NOT_DECIDABLE: "? ", NOT_OK: "✗ " }; // colour alone is not accessible

export function renderMeasures(measures, hasPinned) {
  const headings = ["measure", "predicted, 90%", ...(hasPinned ? ["pinned"] : [])];
  const header = createElement("tr", {}, ...headings.map((heading) => createElement("th", { scope: "col" }, heading)));
  header.append(createElement("th", { scope: "col", class: "gauge" }, "against the limit"));
  const rows = measures.map((measure) => createMeasureRow(measure, hasPinned));
  getElement("measures").replaceChildren(createElement("thead", {}, header), createElement("tbody", {}, ...rows));
}

function createMeasureRow(measure, hasPinned) {
  const value = createElement("b", {}, `${VERDICT_SYMBOLS[measure.verdict] ?? ""}${measure.value}`);
  const unit = measure.value === "none" ? "" : ` ${measure.unit}`;
  const interval = createElement("small", {}, measure.interval || "no interval");
  const cells = [
    createElement("th", { scope: "row" }, createSwatch(measure.colour), measure.label),
    createElement("td", { class: "value" }, value, unit, interval),
  ];
  if (hasPinned) {
    const change = createElement("small", {}, measure.change && `now ${measure.change}`);
    cells.push(createElement("td", { class: "pinned" }, measure.pinned, change));
  }
  cells.push(createGaugeCell(measure));
  return createElement("tr", { id: `measure-${measure.name}`, class: measure.verdict ?? "" }, ...cells);
}

function createGaugeCell(measure) {
  const gauge = createElement("div");
  for (const [kind, [startPercent, endPercent]] of Object.entries(measure.bars)) {
    const bar = gauge.appendChild(createElement("i", { class: kind }));
    bar.style.left = `${startPercent}%`;
    bar.style.right = `${100 - endPercent}%`;
  }
  const limit = measure.limit ? `${measure.limit}${measure.is_limit_assumed ? ", assumed" : ""}` : "no limit";
  return createElement("td", { class: "gauge" }, gauge, createElement("small", {}, limit));
}
