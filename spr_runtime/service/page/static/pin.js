// The pinned joint. `state.pinned` holds its recipe as a query string.

import { getElement, setText } from "./dom.js";
import { getRecipe, replaceRecipe } from "./recipe.js";
import { decodeValues, encodeValues, state, updateState } from "./state.js";

export function initPin(form) {
  document.documentElement.style.setProperty("--pinned", form.colours.pinned);
  const buildPinUpdate = () => ({ pinned: encodeValues(Object.entries(getRecipe(form)).filter(([, value]) => value)) });
  getElement("pin").addEventListener("click", () => updateState(buildPinUpdate()));
  getElement("swap").addEventListener("click", () => replaceRecipe(form, getPinnedRecipe(), buildPinUpdate()));
  getElement("unpin").addEventListener("click", () => {
    getElement("pin").focus();
    updateState({ pinned: "" });
  });
}

export function getPinnedRecipe() {
  return state.pinned ? decodeValues(state.pinned) : null;
}

export function renderPinned(pinned) {
  getElement("pinned").hidden = !pinned;
  setText("pinned-title", pinned?.title ?? pinned?.error.cause ?? "");
  setText("pinned-verdict", pinned?.verdict?.replace("_", " ") ?? "");
  getElement("pinned-verdict").className = pinned?.verdict ?? "";
}
