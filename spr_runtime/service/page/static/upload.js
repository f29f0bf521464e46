// Table upload, by a drop anywhere on the page or by the file dialog.

import { getElement } from "./dom.js";

// Calls `onFile` with each file that the user drops or chooses.
export function initUpload(onFile) {
  const hasFiles = (event) => event.dataTransfer?.types.includes("Files");
  addEventListener("dragover", (event) => {
    if (hasFiles(event)) {
      event.preventDefault();
      document.body.classList.add("dropping");
    }
  });
  addEventListener("dragleave", () => document.body.classList.remove("dropping"));
  addEventListener("drop", (event) => {
    document.body.classList.remove("dropping");
    if (hasFiles(event)) {
      event.preventDefault();
      onFile(event.dataTransfer.files[0]);
    }
  });
  getElement("choose-table").addEventListener("click", () => getElement("file").click());
  getElement("go-to-plan").addEventListener("click", () => {
    getElement("plan").scrollIntoView({ block: "start" });
    getElement("choose-table").focus();
  });
  getElement("file").addEventListener("change", ({ target }) => {
    onFile(target.files[0]);
    target.value = ""; // so that choosing the same file after a correction fires another change event
  });
}

export function readAsBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split("base64,")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}
