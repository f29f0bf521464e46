// DOM helpers. Strings become text nodes only, so content from a table or a link cannot inject markup.

export function getElement(id) {
  return document.getElementById(id);
}

export function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

export function createListItems(texts) {
  return texts.map((text) => createElement("li", {}, text));
}

export function createNotes(texts) {
  return createElement("ul", { class: "notes" }, ...createListItems(texts));
}

// The first cell of each row is its heading.
export function createTable(headings, rows) {
  const header = createElement("tr", {}, ...headings.map((text) => createElement("th", { scope: "col" }, text)));
  const createRow = ([heading, ...cells]) =>
    createElement("tr", {}, createElement("th", { scope: "row" }, heading), ...cells.map(createCell));
  const createCell = (text) => createElement("td", {}, text);
  const body = createElement("tbody", {}, ...rows.map(createRow));
  return createElement("table", {}, createElement("thead", {}, header), body);
}

export function createSwatch(colour) {
  const swatch = createElement("i");
  swatch.style.background = colour;
  return swatch;
}

// Only for SVG from the service's renderer.
export function parseSvg(svg) {
  return new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
}

// Skips unchanged text, because a screen reader announces every write to a live region.
export function setText(id, text) {
  if (getElement(id).textContent !== text) {
    getElement(id).textContent = text;
  }
}
