// Keeps an unsaved edit in the browser, with the version that it began from. So it outlives a reload, a lost
// connection and being signed out, and still cannot overwrite a newer note.

import { element } from "./net.js";

const form = element("editor", HTMLFormElement);
const text = element("text", HTMLTextAreaElement);
const version = element("version", HTMLInputElement);
const key = form.dataset.draft ?? "";

/** @type {{ version: string, text: string } | null} */
const kept = JSON.parse(localStorage.getItem(key) ?? "null");
if (kept && kept.text !== text.value && !("refused" in form.dataset)) {
  text.value = kept.text;
  version.value = kept.version;
  element("restored", HTMLElement).hidden = false;
}

text.addEventListener("input", () => localStorage.setItem(key, JSON.stringify({ version: version.value, text: text.value })));
// The page that confirms the save removes the draft.
form.addEventListener("submit", () => sessionStorage.setItem("saving", key));
element("cancel", HTMLElement).addEventListener("click", (event) => {
  if (localStorage.getItem(key) === null || confirm("Throw your changes away?")) localStorage.removeItem(key);
  else event.preventDefault();
});
form.addEventListener("keydown", (event) => {
  if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  form.requestSubmit();
});
