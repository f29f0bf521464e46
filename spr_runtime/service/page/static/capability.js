// Requests and renders the capability of the current joint.

import { bindInput } from "./controls.js";
import { createElement, createNotes, createTable, getElement } from "./dom.js";
import { getJointLimits, getTolerances, listJointLimitNotes } from "./limits.js";
import { getRecipe } from "./recipe.js";
import { getStateList } from "./state.js";
import { Task } from "./task.js";

export function initCapability(form) {
  const task = new Task("capability", {
    getInputs: () => ({
      recipe: getRecipe(form),
      limits: getJointLimits(form),
      tolerance: getTolerances(),
      scatter: getStateList("scatter"),
    }),
    createElements: (view) => [
      createNotes([...view.notes, ...listJointLimitNotes(form)]),
      createTable(view.headings, view.rows),
      createElement("p", { class: "hint" }, view.criteria.join(" ")),
    ],
    pendingText: "Predicting repeats of this joint…",
    outdatedText: "This result is outdated: the joint, the limits or the scatter changed. Predict it again.",
  });
  getElement("scatter").placeholder = form.default_scatter;
  bindInput("scatter");
  getElement("capability-form").addEventListener("submit", (event) => {
    event.preventDefault();
    task.run();
  });
}
