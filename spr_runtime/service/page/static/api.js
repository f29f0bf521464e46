// Requests to the service, and the token that authenticates them.

import { getElement, setText } from "./dom.js";

const HTTP_UNAUTHORIZED = 401;
const TOKEN_STORAGE_KEY = "spr-token"; // in session storage, so the token lasts as long as the tab and is in no link
const NO_RESPONSE_MESSAGE = "The service does not respond. Check that it is still running.";
const MODEL_CHANGED_MESSAGE = "The service now has another model or calibration. Reload the page.";

let modelFingerprint; // from the first reply, whose model the page header names as the basis of every result

// Returns the view, { error } if the request failed, or null if it was aborted.
export async function fetchView(name, body, signal) {
  try {
    return await sendRequest(name, body, signal);
  } catch {
    if (signal?.aborted) {
      return null;
    }
    setText("notice", NO_RESPONSE_MESSAGE);
    return { error: { cause: NO_RESPONSE_MESSAGE, field: null } };
  }
}

async function sendRequest(name, body, signal) {
  const headers = { "Content-Type": "application/json" };
  if (getToken()) {
    headers.Authorization = `Bearer ${getToken()}`;
  }
  const method = body ? "POST" : "GET";
  const response = await fetch(`page/${name}`, { method, headers, body: JSON.stringify(body), signal });
  if (response.status === HTTP_UNAUTHORIZED) {
    await promptForToken();
    return sendRequest(name, body, signal);
  }
  const content = await response.json();
  if (getElement("notice").textContent === NO_RESPONSE_MESSAGE) {
    setText("notice", "");
  }
  if (!response.ok) {
    return { error: content };
  }
  modelFingerprint ??= content.model;
  return content.model === modelFingerprint ? content : { error: { cause: MODEL_CHANGED_MESSAGE, field: null } };
}

function getToken() {
  return sessionStorage.getItem(TOKEN_STORAGE_KEY);
}

async function promptForToken() {
  const dialog = getElement("token-dialog");
  const input = getElement("token");
  if (!dialog.open) {
    setText("token-error", getToken() ? "The token was rejected." : "");
    input.value = "";
    dialog.showModal();
  }
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  sessionStorage.setItem(TOKEN_STORAGE_KEY, input.checkValidity() ? input.value.trim() : "");
}

// Returns a function that runs `task`. Calls during a run merge into one more run, so a slider drag builds no queue.
export function coalesceCalls(task) {
  let currentRun = null;
  let isPending = false;

  async function runWhilePending() {
    try {
      while (isPending) {
        isPending = false;
        await task();
      }
    } finally {
      currentRun = null;
    }
  }

  return () => {
    isPending = true;
    currentRun ??= runWhilePending();
    return currentRun;
  };
}
