// The recipe part of the state. The service parses its values, in page/values.py.

import { buildEmptyValues, state, updateState } from "./state.js";

const NUMBER_PATTERN = /^[+-]?(\d+[.,]?\d*|[.,]\d+)$/;
const SHEET_CONTROL_PATTERN = /^(top|middle2?|bottom)_(material|thickness_mm)$/;
const TOOLS = ["rivet", "die"];
const SETTING_NAMES = ["set_to", "head_height_mm", "force_kn", "clamp_kn", "adhesive"];

// Accepts a decimal point or a decimal comma. Returns NaN for any other text.
export function parseNumber(text = "") {
  return NUMBER_PATTERN.test(text.trim()) ? Number(text.replace(",", ".")) : NaN;
}

// Includes names that have no control, so that the service rejects a link with an input that its model lacks.
function listRecipeNames(form) {
  const controlNames = form.groups.flatMap((group) => group.controls.map((control) => control.name));
  const names = [...new Set([...controlNames, ...Object.keys(state)])];
  return names.filter((name) => getTool(name) || SHEET_CONTROL_PATTERN.test(name) || SETTING_NAMES.includes(name));
}

// Returns "rivet" or "die" for the name of one of their controls, and otherwise undefined.
export function getTool(name) {
  return TOOLS.find((tool) => name.startsWith(`${tool}_`));
}

export function getRecipe(form) {
  return Object.fromEntries(listRecipeNames(form).map((name) => [name, state[name] ?? ""]));
}

// A thickness or a setting that `recipe` does not use keeps its value for when its control is shown again.
export function replaceRecipe(form, recipe, otherValues = {}) {
  const isRetained = (name) => /_thickness_mm$|^force_kn$|^head_height_mm$/.test(name);
  const emptyValues = buildEmptyValues(listRecipeNames(form).filter((name) => !isRetained(name)));
  updateState({ ...emptyValues, row_limits: "", ...recipe, ...otherValues });
}

// Entering a part number sets the tool's sizes, and changing a size clears the tool's part number.
// Changing a sheet or a limit clears the limits that a stack brought from its row. An edited limit is no example.
export function updateInputs(form, values) {
  const impliedValues = {};
  for (const [name, value] of Object.entries(values)) {
    const tool = getTool(name);
    if (tool && name === `${tool}_part`) {
      Object.assign(impliedValues, getPartValues(form, tool, value));
    } else if (tool && parseNumber(value) !== parseNumber(state[name])) {
      impliedValues[`${tool}_part`] = "";
    } else if ((SHEET_CONTROL_PATTERN.test(name) || form.limits.includes(name)) && value !== state[name]) {
      impliedValues.row_limits = "";
    }
    if (name in form.example_limits) {
      impliedValues[`edited_${name}`] = "yes";
    }
  }
  updateState({ ...impliedValues, ...values });
}

export function findPart(form, tool, partName) {
  return form.parts[tool]?.find((part) => part.name === partName);
}

function getPartValues(form, tool, partName) {
  const part = findPart(form, tool, partName);
  const toolNames = Object.keys(state).filter((name) => getTool(name) === tool);
  return part ? { ...buildEmptyValues(toolNames), ...part.values } : {};
}

export function getSettingName() {
  return state.set_to === "force_kn" ? "force_kn" : "head_height_mm";
}
