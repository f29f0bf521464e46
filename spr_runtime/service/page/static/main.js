// Entry point: fetches the form view, and initializes each part of the page with it.

import { fetchView } from "./api.js";
import { initCapability } from "./capability.js";
import { initControls } from "./controls.js";
import { initDesign } from "./design.js";
import { getElement, setText } from "./dom.js";
import { initErrors } from "./errors.js";
import { initJoint } from "./joint.js";
import { initLink } from "./link.js";
import { initPin } from "./pin.js";
import { initPlan } from "./plan.js";
import { initWindow } from "./window.js";

getElement("skip").addEventListener("click", (event) => {
  event.preventDefault(); // the URL fragment holds the state
  getElement("results").focus();
});

const form = await fetchView("form");
if (form.error) {
  setText("notice", form.error.cause);
} else {
  setText("provenance", form.basis);
  const panels = [initPin, initJoint, initWindow, initCapability, initDesign, initPlan];
  for (const init of [initLink, initControls, initErrors, ...panels]) {
    init(form);
  }
}
