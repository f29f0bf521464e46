// The process window: fetches it again when one of its inputs changes, and applies a selected cell to the recipe.

import { coalesceCalls, fetchView } from "./api.js";
import { createElement, createSwatch, getElement, setText } from "./dom.js";
import { showControlError } from "./errors.js";
import { highlightCurrentCell, initGrid, renderGrid } from "./grid.js";
import { getJointLimits, getTolerances } from "./limits.js";
import { getRecipe, updateInputs } from "./recipe.js";
import { addStateListener, state, updateState } from "./state.js";

const DEBOUNCE_MS = 200;
const AXES = ["x", "y"];
const SETTING_NAMES = ["head_height_mm", "force_kn"];

export function initWindow(form) {
  let displayedKey = null; // the cache key of the displayed window
  let timer;

  const refreshWindow = coalesceCalls(async () => {
    const requestedKey = computeCacheKey(form);
    const view = requestedKey === displayedKey ? null : await fetchView("window", buildBody(form));
    if (requestedKey !== computeCacheKey(form)) {
      refreshWindow();
      return;
    }
    if (view) {
      displayedKey = view.error ? null : requestedKey;
      renderWindow(form, view);
    }
    getElement("window").setAttribute("aria-busy", false);
  });

  function handleStateChange() {
    for (const axis of AXES) {
      getElement(axis).value = state[axis];
    }
    highlightCurrentCell();
    getElement("window").setAttribute("aria-busy", computeCacheKey(form) !== displayedKey);
    clearTimeout(timer);
    timer = setTimeout(refreshWindow, DEBOUNCE_MS);
  }

  initAxisSelectors(form);
  initLegend(form);
  initGrid((inputs) => applyCellInputs(form, inputs));
  addStateListener(handleStateChange);
  handleStateChange();
}

function buildBody(form) {
  return { recipe: getRecipe(form), limits: getJointLimits(form), tolerance: getTolerances(), x: state.x, y: state.y };
}

// The window does not depend on the joint's value along a fixed axis.
function computeCacheKey(form) {
  const body = buildBody(form);
  for (const name of form.fixed_axes.filter((name) => name === state.x || name === state.y)) {
    delete body.recipe[name];
  }
  return JSON.stringify(body);
}

function applyCellInputs(form, inputs) {
  const settingName = SETTING_NAMES.find((name) => name in inputs);
  updateInputs(form, settingName ? { ...inputs, set_to: settingName } : inputs);
}

function renderWindow(form, view) {
  const error = view.error;
  showControlError(form, "window", error?.field === "tolerance" ? error : null);
  setText("window-error", error?.cause ?? "");
  getElement("window-result").hidden = Boolean(error);
  getElement("apply-centre").disabled = true;
  if (!error) {
    renderGrid(form, view);
    setText("window-summary", view.summary.join(" "));
  }
}

function initAxisSelectors(form) {
  for (const [axis, otherAxis] of [AXES, [...AXES].reverse()]) {
    const select = getElement(axis);
    const labels = Object.entries(form.axis_labels);
    select.append(...labels.map(([value, label]) => createElement("option", { value }, label)));
    select.addEventListener("change", () => {
      const swap = select.value === state[otherAxis] ? { [otherAxis]: state[axis] } : {};
      updateState({ [axis]: select.value, ...swap });
    });
  }
}

function initLegend(form) {
  const entries = Object.values(form.cell_states).map(({ colour, meaning }) =>
    createElement("span", {}, createSwatch(colour), meaning),
  );
  getElement("window-legend").append(...entries, createElement("span", {}, "● centre"));
}
