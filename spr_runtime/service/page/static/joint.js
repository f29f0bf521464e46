// The current joint: updates its verdict, section, measures and force curve when the state changes.

import { coalesceCalls, fetchView } from "./api.js";
import { setMaterialDetails, setSliderRanges } from "./controls.js";
import { createElement, createListItems, createSwatch, getElement, parseSvg, setText } from "./dom.js";
import { showControlError } from "./errors.js";
import { getJointLimits, listJointLimitNotes } from "./limits.js";
import { renderMeasures } from "./measures.js";
import { getPinnedRecipe, renderPinned } from "./pin.js";
import { getRecipe, updateInputs } from "./recipe.js";
import { addStateListener } from "./state.js";

const CURVE_NOTE = "The band contains 90% of the forces of simulated repeats.";
const NO_CURVE_NOTE = "This model predicts no force curve and no peak force. The simulator computes both.";

export function initJoint(form) {
  let displayedKey = null; // the request body of the displayed joint, as JSON
  let reachedSettings = {}; // the head height and the force of the displayed joint

  const buildBody = () => ({ recipe: getRecipe(form), limits: getJointLimits(form), pinned: getPinnedRecipe() });
  const isOutdated = () => JSON.stringify(buildBody()) !== displayedKey;

  const refreshJoint = coalesceCalls(async () => {
    const body = buildBody();
    const limitNotes = listJointLimitNotes(form);
    const view = await fetchView("joint", body);
    displayedKey = JSON.stringify(body);
    reachedSettings = view.reached_settings ?? {};
    renderJoint(form, view, limitNotes);
    // A correction is valid only for the recipe that it was computed for.
    showControlError(form, "joint", view.error && isOutdated() ? { ...view.error, correction: null } : view.error);
    renderBusyState();
  });

  function renderBusyState() {
    for (const id of ["joint", "force"]) {
      getElement(id).setAttribute("aria-busy", isOutdated());
    }
  }

  // A switch between head height and force starts from the displayed joint. Must run before the control's listener.
  function carryOverSetting({ target }) {
    if (target.id === "set_to" && reachedSettings[target.value]) {
      updateInputs(form, { set_to: target.value, [target.value]: reachedSettings[target.value] });
    }
  }

  setText("curve-note", form.has_force_curve ? CURVE_NOTE : NO_CURVE_NOTE);
  setSliderRanges(form.ranges);
  getElement("recipe").addEventListener("input", carryOverSetting, { capture: true });
  addStateListener(renderBusyState);
  addStateListener(refreshJoint);
  refreshJoint();
}

export function showJoint() {
  getElement("results").scrollTo({ top: 0 });
  getElement("results").focus();
}

function renderJoint(form, view, limitNotes) {
  const hasError = Boolean(view.error);
  setSliderRanges(view.ranges ?? {});
  setMaterialDetails(view.materials ?? {});
  renderPinned(view.pinned);
  getElement("results").classList.toggle("has-error", hasError);
  getElement("section").inert = hasError;
  getElement("pin").disabled = hasError;
  getElement("verdict").className = view.verdict ?? "";
  getElement("notes").replaceChildren(...createListItems(hasError ? [] : [...view.notes, ...limitNotes]));
  if (hasError) {
    setText("verdict", "No prediction");
    setText("reasons", "");
    setText("title", view.error.cause);
    return;
  }
  setText("verdict", view.verdict?.replace("_", " ") ?? "No verdict");
  setText("reasons", view.reasons || "Enter a limit to get a verdict.");
  setText("title", view.title);
  setText("strength-note", view.strength_note);
  renderFigures(form, view);
  renderMeasures(view.measures, Boolean(view.pinned?.title));
}

function renderFigures(form, view) {
  const section = parseSvg(view.section_svg);
  const sectionParts = Object.keys(form.colours).filter((part) => section.querySelector(`.${part}`));
  const parts = view.pinned?.title ? [...sectionParts, "pinned"] : sectionParts;
  const legend = parts.map((part) => createElement("span", {}, createSwatch(form.colours[part]), part));
  getElement("section").replaceChildren(section);
  getElement("section-legend").replaceChildren(...legend);
  getElement("curve").replaceChildren(view.curve_svg ? parseSvg(view.curve_svg) : "");
}
