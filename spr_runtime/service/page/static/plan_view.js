// Renders a plan and the links to its documents.

import { createElement, createNotes, getElement } from "./dom.js";
import { showJoint } from "./joint.js";
import { replaceRecipe } from "./recipe.js";
import { encodeValues } from "./state.js";

const BYTE_ORDER_MARK = "\ufeff"; // Excel needs it to detect UTF-8
const DOCUMENT_LINK_IDS = ["open-report", "save-report", "save-plan"];
const HEADINGS = {
  sheets: "sheets",
  setting: "setting",
  margin: "predicted margin",
  force: "predicted force",
  strength: "predicted tension strength",
  lap_shear: "predicted lap shear strength",
  limits: "own limits",
};

export function setDocumentLinks(view) {
  for (const id of DOCUMENT_LINK_IDS) {
    URL.revokeObjectURL(getElement(id).href);
  }
  const reportUrl = URL.createObjectURL(new Blob([view.report_html], { type: "text/html;charset=utf-8" }));
  const planUrl = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, view.plan_csv], { type: "text/csv" }));
  getElement("open-report").href = reportUrl;
  getElement("save-report").href = reportUrl;
  getElement("save-plan").href = planUrl;
}

// `notes` follow the view's own caveats, which start with the rows that cannot be read.
export function createPlanElements(form, view, notes) {
  const elements = [
    createNotes([...view.caveats, ...notes]),
    createElement("p", { class: "hint" }, view.criteria.join(" ")),
  ];
  if (view.pairs.length) {
    elements.push(createPairsTable(form, view.pairs));
  }
  if (view.uncovered.length) {
    elements.push(createElement("table", { id: "uncovered" }, ...view.uncovered.map(createUncoveredBody)));
  }
  return elements;
}

function createPairsTable(form, pairs) {
  const isUsed = ([key]) => pairs.some((pair) => pair.stacks.some((stack) => stack[key]));
  const columns = Object.fromEntries(Object.entries(HEADINGS).filter(isUsed));
  const headings = ["stack", ...Object.values(columns)].map((text) => createElement("th", { scope: "col" }, text));
  const bodies = pairs.map((pair, index) => {
    const rows = pair.stacks.map((stack) => createStackRow(form, stack, Object.keys(columns)));
    return createElement("tbody", {}, createTitleRow(`Pair ${index + 1}: ${pair.title}`, headings.length), ...rows);
  });
  const header = createElement("thead", {}, createElement("tr", {}, ...headings));
  return createElement("table", { id: "pairs" }, header, ...bodies);
}

function createStackRow(form, stack, columns) {
  const label = createElement("bdi", {}, stack.id);
  const button = createElement("button", { type: "button", class: "link", title: "Show this joint" }, label);
  button.addEventListener("click", () => {
    replaceRecipe(form, stack.values, { row_limits: encodeValues(stack.row_limits) });
    showJoint();
  });
  const cells = columns.map((column) => createElement("td", {}, stack[column]));
  return createElement("tr", {}, createElement("th", { scope: "row" }, button), ...cells);
}

function createUncoveredBody({ cause, reasons }) {
  const rows = reasons.map(({ stacks, reason }) =>
    createElement("tr", {}, createElement("th", { scope: "row" }, stacks.join(", ")), createElement("td", {}, reason)),
  );
  return createElement("tbody", {}, createTitleRow(`Not covered. ${cause}`, 2), ...rows);
}

function createTitleRow(title, columnCount) {
  return createElement("tr", {}, createElement("th", { colspan: columnCount, scope: "rowgroup" }, title));
}
