// The state of the page: a string for each control, by name. Empty values are omitted.

const listeners = [];

export const state = Object.create(null);

export function addStateListener(listener) {
  listeners.push(listener);
}

export function updateState(values) {
  Object.assign(state, values);
  for (const name of Object.keys(state).filter((name) => !state[name])) {
    delete state[name];
  }
  for (const listener of listeners) {
    listener();
  }
}

// Returns the entries of a text such as "8%; bottom=0.3mm". A comma without a space after it is a decimal comma.
export function getStateList(name) {
  return (state[name] ?? "").split(/;|,\s/).filter((text) => text.trim());
}

// Returns the update that removes `names` from the state.
export function buildEmptyValues(names) {
  return Object.fromEntries(names.map((name) => [name, ""]));
}

export function encodeValues(values) {
  return new URLSearchParams(values).toString();
}

export function decodeValues(query) {
  return Object.fromEntries(new URLSearchParams(query));
}
