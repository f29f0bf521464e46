// The grid of the process window, with pointer and keyboard handling. The grid is a single tab stop.

import { isControlActive } from "./controls.js";
import { createElement, getElement, setText } from "./dom.js";
import { parseNumber } from "./recipe.js";
import { state } from "./state.js";

const MAX_X_LABELS = 10;
const HINT = "Click a cell to apply it, or use the arrow keys and Enter.";
const OFFSET_BY_KEY = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// The values of the two axis inputs, as strings, by cell element.
const inputsByCell = new Map();

// Calls `onSelect` with the inputs of the cell that the user selects.
export function initGrid(onSelect) {
  const grid = getElement("grid");
  const selectCell = (cell) => inputsByCell.has(cell) && onSelect(inputsByCell.get(cell));
  grid.addEventListener("click", (event) => selectCell(event.target));
  grid.addEventListener("keydown", (event) => {
    if (event.key === "Enter" || event.key === " ") {
      selectCell(event.target);
    } else if (event.key in OFFSET_BY_KEY) {
      moveFocus(event.target, ...OFFSET_BY_KEY[event.key]);
    } else {
      return;
    }
    event.preventDefault();
  });
  for (const type of ["pointerover", "focusin"]) {
    grid.addEventListener(type, (event) => setText("cell-detail", event.target.getAttribute("aria-label") ?? HINT));
  }
  getElement("apply-centre").addEventListener("click", () => selectCell(grid.querySelector(".centre")));
}

export function renderGrid(form, view) {
  const grid = getElement("grid");
  const hadFocus = grid.contains(document.activeElement);
  inputsByCell.clear();
  const rows = view.rows.map((cellViews, rowIndex) => {
    const y = view.y.values[rowIndex];
    const getInputs = (columnIndex) => ({ [view.x.name]: view.x.values[columnIndex], [view.y.name]: y });
    const cells = cellViews.map((cellView, columnIndex) => createCell(form, cellView, getInputs(columnIndex)));
    return createElement("tr", {}, createElement("th", { scope: "row" }, y), ...cells);
  });
  const labelStride = Math.ceil(view.x.values.length / MAX_X_LABELS);
  const labels = view.x.values.map((x, index) => createElement("th", { scope: "col" }, index % labelStride ? "" : x));
  grid.replaceChildren(...rows.reverse(), createElement("tr", {}, createElement("th"), ...labels));
  setText("cell-detail", HINT);
  getElement("apply-centre").disabled = !grid.querySelector(".centre");
  highlightCurrentCell();
  if (hadFocus) {
    grid.querySelector('[tabindex="0"]').focus();
  }
}

// Highlights the cell nearest to the joint, or none if the joint is outside the window or an axis is inactive.
export function highlightCurrentCell() {
  const cells = [...inputsByCell.keys()];
  const names = Object.keys(inputsByCell.get(cells[0]) ?? {});
  const nearest = Object.fromEntries(names.map((name) => [name, findNearestAxisValue(name)]));
  const currentCell = cells.find((cell) => names.every((name) => inputsByCell.get(cell)[name] === nearest[name]));
  for (const cell of cells) {
    cell.setAttribute("aria-selected", cell === currentCell);
  }
  setTabStop(currentCell ?? cells[0]);
}

function findNearestAxisValue(name) {
  const current = parseNumber(state[name] ?? getElement(name)?.placeholder);
  const values = [...inputsByCell.values()].map((inputs) => Number(inputs[name]));
  if (!isControlActive(name) || !(current >= Math.min(...values) && current <= Math.max(...values))) {
    return null;
  }
  return String(values.reduce((best, value) => (Math.abs(value - current) < Math.abs(best - current) ? value : best)));
}

function createCell(form, cellView, inputs) {
  const { colour, meaning } = form.cell_states[cellView.state];
  const entries = Object.entries(inputs);
  // "die depth, mm" becomes "die depth 1.8 mm".
  const coordinates = entries.map(([name, value]) => (form.axis_labels[name] ?? name).replace(/,|$/, ` ${value}`));
  const label = `${coordinates.join(", ")}: ${meaning}; ${cellView.detail}`;
  const cell = createElement("td", { "aria-label": label }, cellView.is_centre ? "●" : cellView.letters);
  cell.classList.toggle("centre", cellView.is_centre);
  cell.style.background = colour;
  inputsByCell.set(cell, Object.fromEntries(entries.map(([name, value]) => [name, String(value)])));
  return cell;
}

function moveFocus(cell, columnOffset, rowOffset) {
  const target = getElement("grid").rows[cell.parentNode.rowIndex + rowOffset]?.cells[cell.cellIndex + columnOffset];
  if (inputsByCell.has(target)) {
    setTabStop(target);
    target.focus();
  }
}

function setTabStop(target) {
  for (const cell of inputsByCell.keys()) {
    cell.tabIndex = cell === target ? 0 : -1;
  }
}
