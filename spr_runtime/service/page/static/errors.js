// Shows an error beside the control that caused it. The service words its errors in page/messages.py.

import { widgets } from "./controls.js";
import { createElement, getElement } from "./dom.js";
import { updateInputs } from "./recipe.js";
import { addStateListener } from "./state.js";

const CONFIRMATION_ID = "correction-confirmation";

export function initErrors() {
  addStateListener(() => {
    getElement(CONFIRMATION_ID)?.remove();
    for (const button of document.querySelectorAll("#recipe .error button")) {
      button.disabled = true; // its value is for the previous recipe
    }
  });
}

// Each `source` shows at most one error.
export function showControlError(form, source, error) {
  const id = `${source}-control-error`;
  const widget = error && findWidget(error);
  const previous = getElement(id);
  // A message that is unchanged stays in place, because a screen reader announces every new alert.
  if (widget && previous?.parentNode === widget.row && previous.firstChild.data === error.cause) {
    setCorrectionButton(form, widget, previous, error.correction);
    return;
  }
  previous?.remove();
  for (const input of document.querySelectorAll(`[aria-describedby="${id}"]`)) {
    input.removeAttribute("aria-describedby");
    input.removeAttribute("aria-invalid");
  }
  if (widget) {
    const message = createElement("p", { id, class: "error", role: "alert" }, error.cause);
    setCorrectionButton(form, widget, message, error.correction);
    attachMessage(widget, message);
  }
}

function setCorrectionButton(form, { row, slider }, message, correction) {
  message.querySelector("button")?.remove();
  if (!correction) {
    return;
  }
  const button = message.appendChild(createElement("button", { type: "button" }, "Bring into range"));
  button.addEventListener("click", () => {
    slider.focus();
    updateInputs(form, correction.values);
    row.append(createElement("p", { id: CONFIRMATION_ID, role: "status" }, correction.confirmation));
  });
}

function attachMessage({ row, input, slider }, message) {
  for (const element of slider ? [input, slider] : [input]) {
    element.setAttribute("aria-describedby", message.id);
    element.setAttribute("aria-invalid", "true");
  }
  row.append(message);
  row.closest("details")?.setAttribute("open", "");
  if (!document.activeElement?.matches("input[type=range]:active")) {
    message.scrollIntoView({ block: "nearest" });
  }
}

// Returns the first of the error's candidate controls that exists, or else the first visible one in the field's group.
function findWidget({ field, controls = [field] }) {
  const name = controls.find((candidate) => widgets.has(candidate));
  return widgets.get(name) ?? [...widgets.values()].find((widget) => widget.group === field && !widget.row.hidden);
}
