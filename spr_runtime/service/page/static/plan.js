// The table of stacks, and the requests for its plan.

import { bindInput } from "./controls.js";
import { getElement } from "./dom.js";
import { getLimits, getTolerances, listExampleNotes } from "./limits.js";
import { getColumnMapping, removeMappedHeading } from "./mapping.js";
import { createPlanElements, setDocumentLinks } from "./plan_view.js";
import { state, updateState } from "./state.js";
import { Task } from "./task.js";
import { initUpload, readAsBase64 } from "./upload.js";

const MAX_LINK_TABLE_LENGTH = 30_000; // base64 characters; email clients truncate longer links
const LINK_COPY_NOTE = "This plan is for the copy of the table in the page's link. If the file changed, drop it again.";
const NOT_LINKABLE_NOTE = "The table is too large to include in a link.";

let task;
let table = null; // { name, base64, file }; a table from a link has no file
let tableRevision = 0; // increases when the table's content changes or is no longer that of its file

export function initPlan(form) {
  task = new Task("plan", {
    getInputs: () => [tableRevision, getLimits(form), getTolerances(), getColumnMapping()],
    createElements: (view) => {
      setDocumentLinks(view);
      return createPlanElements(form, view, [...listExampleNotes(form), ...listTableNotes()]);
    },
    pendingText: "Evaluating pairs of rivet and die…",
    outdatedText: "This plan is outdated: the limits, the column mapping or the file changed. Plan again to save it.",
  });
  bindInput("columns");
  initUpload((file) => planNewFile(form, file));
  getElement("replan").addEventListener("click", () => planAgain(form));
  getElement("remove-table").addEventListener("click", () => {
    getElement("choose-table").focus();
    task.clear();
    setTable(null);
  });
  if (state.table) {
    setTable({ name: state.table_name ?? "table", base64: state.table });
    requestPlan(form);
  }
}

async function planNewFile(form, file) {
  task.clear();
  setTable(null);
  getElement("plan").scrollIntoView({ block: "start" });
  if (file.size > form.max_table_bytes) {
    task.showError(`${file.name} is too large: the limit is ${(form.max_table_bytes / 1e6).toFixed(1)} MB.`);
  } else if (await loadFile(file, `${file.name} cannot be read. Drop one CSV or XLSX file.`)) {
    // The mapping was entered for an earlier table, so only the headings that this one also has stay mapped.
    let view;
    do {
      view = await requestPlan(form);
    } while (view?.error?.code === "mapped_heading_not_found" && removeMappedHeading(view.error.values.heading));
    getElement("plan").scrollIntoView({ block: "start" });
  }
}

// After a file has changed on disk, a browser either returns its new content or refuses to read it.
async function planAgain(form) {
  const { file, name } = table;
  if (!file || (await loadFile(file, `${name} has changed or moved. Drop it again.`))) {
    await requestPlan(form);
  }
}

// Returns whether the file could be read. Discards the content if another table was set in the meantime.
async function loadFile(file, errorText) {
  const revision = tableRevision;
  const base64 = await readAsBase64(file).catch(() => null);
  if (revision !== tableRevision) {
    return false;
  }
  if (base64 === null) {
    setTable(table);
    task.showError(errorText);
  } else if (base64 !== table?.base64) {
    setTable({ name: file.name, base64, file });
  }
  return base64 !== null;
}

function setTable(newTable) {
  table = newTable;
  tableRevision++;
  for (const id of ["replan", "remove-table", "column-mapping"]) {
    getElement(id).hidden = !table;
  }
  updateState(isTableLinkable() ? { table: table.base64, table_name: table.name } : { table: "", table_name: "" });
}

function isTableLinkable() {
  return table && table.base64.length <= MAX_LINK_TABLE_LENGTH;
}

function listTableNotes() {
  return [...(table.file ? [] : [LINK_COPY_NOTE]), ...(isTableLinkable() ? [] : [NOT_LINKABLE_NOTE])];
}

async function requestPlan(form) {
  const view = await task.run({
    table: { name: table.name, base64: table.base64, columns: getColumnMapping() },
    limit_values: getLimits(form),
    tolerance: getTolerances(),
    plan: true,
    report: true,
  });
  getElement("column-mapping").open ||= Boolean(state.columns || view?.error?.controls?.includes("columns"));
  return view;
}
