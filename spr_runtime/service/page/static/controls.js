// The controls for the recipe and the limits, built from the form view, and the ranges of their sliders.

import { createElement, getElement, setText } from "./dom.js";
import { findPart, getSettingName, parseNumber, updateInputs } from "./recipe.js";
import { addStateListener, state, updateState } from "./state.js";

const EPSILON = 1e-6;

// { control, group, row, input, slider } by control name.
export const widgets = new Map();

export function initControls(form) {
  getElement("recipe").replaceChildren(...form.groups.map((group) => createGroup(form, group)));
  addStateListener(() => renderControls(form));
  renderControls(form);
}

function createGroup(form, group) {
  const createRows = (optional) =>
    group.controls.filter((control) => control.optional === optional).map((control) => createRow(form, group, control));
  const legend = createElement("legend", {}, group.title, createElement("span", { id: `detail-${group.name}` }));
  const fieldset = createElement("fieldset", { id: `group-${group.name}` }, legend, ...createRows(false));
  const optionalRows = createRows(true);
  if (optionalRows.length) {
    const details = createElement("details", {}, createElement("summary", {}, "more dimensions"), ...optionalRows);
    details.append(createElement("p", { class: "hint" }, "An empty field has the typical value."));
    details.open = group.controls.some((control) => control.optional && state[control.name]);
    fieldset.append(details);
  }
  if (group.note) {
    fieldset.append(createElement("p", { class: "hint" }, group.note));
  }
  return fieldset;
}

function createRow(form, group, control) {
  const input = createInput(control);
  const slider = control.kind === "slider" ? createElement("input", { type: "range", step: control.step }) : null;
  const elements = slider ? [slider, input] : [input];
  const label = createElement("label", { for: control.name }, control.label);
  const row = createElement("div", { class: `control ${control.kind}` }, label, ...elements);
  if (control.kind === "name") {
    const options = control.options.map(([value, text]) => createElement("option", { value }, text));
    input.setAttribute("list", `${control.name}-suggestions`);
    row.append(createElement("datalist", { id: `${control.name}-suggestions` }, ...options));
  } else if (input.type === "text") {
    row.append(createElement("span", { class: "unit" }, control.unit));
  }
  input.id = control.name;
  for (const element of elements) {
    element.setAttribute("aria-label", `${group.title} ${control.label} ${control.unit}`.trim());
    element.addEventListener("input", () => updateInputs(form, { [control.name]: getInputValue(element) }));
  }
  widgets.set(control.name, { control, group: group.name, row, input, slider });
  return row;
}

function createInput(control) {
  if (control.kind === "choice") {
    return createSelect(control.options);
  }
  if (control.kind === "switch") {
    return createElement("input", { type: "checkbox" });
  }
  // An input of type "number" reports a typo as an empty value, which would silently remove a limit.
  const inputmode = ["text", "name"].includes(control.kind) ? "text" : "decimal";
  const attributes = { inputmode, autocomplete: "off", spellcheck: false, placeholder: control.placeholder };
  return createElement("input", { type: "text", ...attributes });
}

function createSelect(options) {
  const select = createElement("select");
  const parentByHeading = new Map([["", select]]);
  for (const [value, label, heading] of options) {
    if (!parentByHeading.has(heading)) {
      parentByHeading.set(heading, select.appendChild(createElement("optgroup", { label: heading })));
    }
    parentByHeading.get(heading).append(createElement("option", { value }, label));
  }
  return select;
}

// Keeps `state[id]` equal to the value of the input `id`, which is outside the recipe pane.
export function bindInput(id) {
  const input = getElement(id);
  const render = () => setInputValue(input, state[id] ?? "");
  input.addEventListener("input", () => updateState({ [id]: getInputValue(input) }));
  addStateListener(render);
  render();
}

function getInputValue(input) {
  if (input.type === "checkbox") {
    return input.checked ? "yes" : "";
  }
  return input.value;
}

function setInputValue(input, value) {
  if (input.type === "checkbox") {
    input.checked = Boolean(value);
    return;
  }
  if (input.options && ![...input.options].some((option) => option.value === value)) {
    input.append(createElement("option", { value }, value)); // a link can have any value, which the service then rejects
  }
  if (input.value !== value) {
    input.value = value;
  }
}

function renderControls(form) {
  for (const [name, { group, row, input, slider }] of widgets) {
    setInputValue(input, state[name] ?? "");
    row.hidden = !isControlActive(name);
    input.disabled = name !== `${group}_part` && Boolean(findPart(form, group, state[`${group}_part`])?.has_outline);
    if (slider) {
      slider.disabled = input.disabled;
      syncSlider(name);
    }
  }
}

// The unused one of force and head height is inactive, and so is the thickness of an absent sheet.
export function isControlActive(name) {
  if (name === "force_kn" || name === "head_height_mm") {
    return name === getSettingName();
  }
  const group = widgets.get(name)?.group;
  return name !== `${group}_thickness_mm` || Boolean(state[`${group}_material`]?.trim());
}

function syncSlider(name) {
  const { input, slider } = widgets.get(name);
  const value = parseNumber(state[name] ?? input.placeholder);
  if (!Number.isNaN(value)) {
    slider.value = value;
  }
}

// Shows beside each sheet's title how the service read its material. `details` has a text for each position.
export function setMaterialDetails(details) {
  for (const { group } of [...widgets.values()].filter(({ control }) => control.name.endsWith("_material"))) {
    setText(`detail-${group}`, details[group] ?? "");
  }
}

// `ranges` has { value, trained, accepted } by control name. They depend on the shank, the metals and the stack.
export function setSliderRanges(ranges) {
  for (const [name, { control, input, slider }] of [...widgets].filter(([name, { slider }]) => slider && ranges[name])) {
    const { value, trained, accepted } = ranges[name];
    const [low, high] = snapToSteps(trained, control.step);
    const toPercent = (end) => `${(100 * (end - low)) / (high - low || 1)}%`;
    slider.min = low;
    slider.max = high;
    slider.style.setProperty("--from", toPercent(accepted?.[0] ?? low));
    slider.style.setProperty("--to", toPercent(accepted?.[1] ?? low));
    if (control.optional) {
      input.placeholder = value?.toFixed(control.step < 1 ? 2 : 0) ?? "";
    }
    syncSlider(name);
  }
}

// Returns the first and the last multiple of `step` in the range, or the range itself if it contains none.
function snapToSteps([low, high], step) {
  const first = Math.ceil(low / step - EPSILON) * step;
  const last = Math.floor(high / step + EPSILON) * step;
  return first <= last ? [first, last].map((end) => Number(end.toFixed(2))) : [low, high];
}
