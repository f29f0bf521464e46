// A slow request that runs on demand. Its result stays on display, marked as outdated, until a later one succeeds.

import { fetchView } from "./api.js";
import { getElement, setText } from "./dom.js";
import { addStateListener } from "./state.js";

// `name` is that of the view, and the prefix of the element ids: NAME, NAME-status, NAME-error and NAME-result.
export class Task {
  #name;
  #options;
  #request = null; // the AbortController of the request in progress
  #displayed = null; // { key, summary }

  // `getInputs` returns all that the result depends on. `createElements` converts a view to the result's content.
  // `pendingText` and `outdatedText` are shown as the status.
  constructor(name, options) {
    this.#name = name;
    this.#options = options;
    addStateListener(() => {
      if (this.#displayed?.key === this.#computeKey()) {
        this.showError(""); // the user has undone the change that caused it
      }
      this.#renderStatus();
    });
  }

  // Returns the view, or null if another call superseded this one.
  async run(body = this.#options.getInputs()) {
    this.#request?.abort(); // the service cancels the work when the connection closes
    const request = (this.#request = new AbortController());
    const key = this.#computeKey();
    this.showError("");
    const view = await fetchView(this.#name, body, request.signal);
    if (this.#request !== request) {
      return null;
    }
    this.#request = null;
    if (!view.error) {
      this.#displayed = { key, summary: view.summary };
      getElement(`${this.#name}-result`).replaceChildren(...this.#options.createElements(view));
    }
    this.showError(view.error?.cause ?? "");
    return view;
  }

  clear() {
    this.#request?.abort();
    this.#request = null;
    this.#displayed = null;
    getElement(`${this.#name}-result`).replaceChildren();
    this.showError("");
  }

  showError(text) {
    setText(`${this.#name}-error`, text);
    this.#renderStatus();
  }

  #computeKey() {
    return JSON.stringify(this.#options.getInputs());
  }

  #renderStatus() {
    const isOutdated = Boolean(this.#displayed) && this.#displayed.key !== this.#computeKey();
    const resultText = isOutdated ? this.#options.outdatedText : (this.#displayed?.summary ?? "");
    const section = getElement(this.#name);
    section.setAttribute("aria-busy", Boolean(this.#request));
    section.classList.toggle("outdated", isOutdated);
    section.classList.toggle("current", Boolean(this.#displayed) && !isOutdated);
    setText(`${this.#name}-status`, this.#request ? this.#options.pendingText : resultText);
  }
}
