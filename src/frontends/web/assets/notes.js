// Search as you type.

import { element, request } from "./net.js";

const query = element("query", HTMLInputElement);
const results = element("results", HTMLElement);
let isSearching = false;

/** One search runs at a time, and the next takes all that was typed meanwhile. */
async function search() {
  if (isSearching) return;
  isSearching = true;
  let typed;
  try {
    do {
      typed = query.value;
      const parameters = new URLSearchParams({ q: typed });
      results.innerHTML = await (await request(`/notes/results?${parameters}`)).text();
      history.replaceState(null, "", `?${parameters}`);
    } while (typed !== query.value);
  } catch (error) {
    results.textContent = error instanceof Error ? error.message : String(error);
  }
  isSearching = false;
}

query.addEventListener("input", search);
query.addEventListener("keydown", (event) => {
  if (event.key !== "ArrowDown") return;
  event.preventDefault();
  results.querySelector("a")?.focus();
});
