// The limits and the sheet tolerance in the state, and the notes on where a limit comes from.

import { decodeValues, getStateList, state } from "./state.js";

const ROW_LIMITS_NOTE = "This stack has its own limits in your table. They apply until you change a sheet or a limit.";

export function getLimits(form) {
  return Object.fromEntries(form.limits.map((name) => [name, state[name] ?? ""]));
}

// The limits on the current joint. If it is a stack of the plan, those of its row override the controls.
export function getJointLimits(form) {
  return { ...getLimits(form), ...getRowLimits() };
}

function getRowLimits() {
  return decodeValues(state.row_limits ?? "");
}

export function getTolerances() {
  return getStateList("tolerance");
}

export function listJointLimitNotes(form) {
  return [...(state.row_limits ? [ROW_LIMITS_NOTE] : []), ...listExampleNotes(form, getRowLimits())];
}

// Returns a note that names each example limit that still applies, or an empty array.
export function listExampleNotes(form, overrides = {}) {
  const isExample = (name) => state[name] === form.initial_state[name] && !state[`edited_${name}`];
  const names = Object.keys(form.example_limits).filter((name) => isExample(name) && !(name in overrides));
  const phrases = names.map((name) => form.example_limits[name]).join(", ");
  return names.length ? [`These limits are only examples: ${phrases}. Enter your plant's limits.`] : [];
}
