// Requests and renders the design of a die for the current sheets.

import { bindInput } from "./controls.js";
import { createElement, createNotes, createTable, getElement } from "./dom.js";
import { showJoint } from "./joint.js";
import { getJointLimits, getTolerances, listJointLimitNotes } from "./limits.js";
import { getRecipe, getTool, replaceRecipe } from "./recipe.js";
import { state } from "./state.js";
import { Task } from "./task.js";

export function initDesign(form) {
  const task = new Task("design", {
    getInputs: () => buildBody(form, {}),
    createElements: (view) => [
      ...(view.values ? createDesignElements(form, view) : []),
      createNotes([...view.notes, ...listJointLimitNotes(form)]),
      createElement("p", { class: "hint" }, view.criteria.join(" ")),
    ],
    pendingText: "Searching for a die…",
    outdatedText: "This design is outdated: the sheets, the rivet, the setting or the limits changed. Design it again.",
  });
  getElement("design").hidden = !form.can_design_die;
  bindInput("keep_rivet");
  getElement("design-form").addEventListener("submit", (event) => {
    event.preventDefault();
    task.run(buildBody(form, Object.fromEntries(Object.entries(form.initial_state).filter(([name]) => getTool(name)))));
  });
}

// The design does not depend on the tools that it replaces. `defaultTools` stands in for them.
function buildBody(form, defaultTools) {
  const isReplaced = (name) => getTool(name) === "die" || (getTool(name) === "rivet" && !state.keep_rivet);
  const inputs = Object.entries(getRecipe(form)).filter(([name]) => !isReplaced(name));
  return {
    recipe: { ...defaultTools, ...Object.fromEntries(inputs) },
    limits: getJointLimits(form),
    tolerance: getTolerances(),
    keep_rivet: Boolean(state.keep_rivet),
  };
}

function createDesignElements(form, view) {
  const applyButton = createElement("button", { type: "button" }, "Apply this design");
  applyButton.addEventListener("click", () => {
    replaceRecipe(form, view.values, { row_limits: state.row_limits });
    showJoint();
  });
  const href = `data:image/vnd.dxf;charset=utf-8,${encodeURIComponent(view.die_dxf)}`;
  const drawingLink = createElement("a", { class: "button", download: "die.dxf", href }, "Save the drawing");
  const actions = createElement("span", { class: "actions" }, applyButton, " ", drawingLink);
  return [
    createElement("div", { class: "heading" }, createElement("p", {}, view.title), actions),
    createTable(view.headings, [view.dimensions]),
  ];
}
