// Keeps the state in the URL fragment, so that a link restores the page. A browser sends the fragment to no server.

import { getElement, setText } from "./dom.js";
import { addStateListener, decodeValues, encodeValues, state, updateState } from "./state.js";

const DEBOUNCE_MS = 250; // browsers rate-limit history updates, and a slider drag would exceed the limit
const CONFIRMATION_MS = 2000;
const OTHER_MODEL_MESSAGE = "This link was made with another model or calibration, so its sender saw other results.";

export function initLink(form) {
  const linkState = decodeValues(location.hash.slice(1));
  if (linkState.model && linkState.model !== form.model) {
    setText("notice", OTHER_MODEL_MESSAGE);
  }
  // A generated link has `model` and the complete state, so an omitted value is empty.
  // A handwritten link only overrides the initial state.
  updateState({ ...(linkState.model ? {} : form.initial_state), ...linkState, model: form.model });

  let timer;
  addStateListener(() => {
    clearTimeout(timer);
    timer = setTimeout(updateUrl, DEBOUNCE_MS);
  });
  addEventListener("hashchange", () => {
    clearTimeout(timer);
    location.reload();
  });
  getElement("copy-link").addEventListener("click", copyLink);
}

function updateUrl() {
  history.replaceState(null, "", `#${encodeValues(state)}`);
}

async function copyLink() {
  updateUrl();
  try {
    await navigator.clipboard.writeText(location.href);
  } catch {
    prompt("Copy this link:", location.href); // the clipboard API is unavailable over plain HTTP from another machine
    return;
  }
  setText("copy-link", "Copied");
  setTimeout(() => setText("copy-link", "Copy link"), CONFIRMATION_MS);
}
