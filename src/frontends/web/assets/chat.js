// Keeps a chat's page up to date, and passes on the presses of its buttons.

import { startComposer } from "./composer.js";
import { element, follow, post, refill, request, tell } from "./net.js";

/**
 * @typedef {object} Line
 * @property {{ id: number, html: string | null, is_new: boolean }} [entry]
 * @property {number} [cursor]
 * @property {{ html: string, activity: string | null }} [preview]
 * @property {{ is_busy: boolean, text: string, title: string | null }} [status]
 * @property {boolean} [has_preview]
 * @property {string} [list]
 */

const { address = "", last } = element("main", HTMLElement).dataset;
const entries = element("entries", HTMLElement);
const preview = element("preview", HTMLElement);
let cursor = Number(last);

/** @param {NonNullable<Line["entry"]>} entry */
function showEntry({ id, html, is_new: isNew }) {
  if (html === null) return;
  const shown = document.getElementById(`m${id}`);
  if (shown) shown.outerHTML = html;
  else if (isNew) entries.insertAdjacentHTML("beforeend", html);
}

/** @param {string} title */
function showTitle(title) {
  document.title = `${title} · Evie`;
  document.querySelector("h1")?.replaceChildren(title);
  // This leaves alone what somebody is typing there.
  element("title", HTMLInputElement).defaultValue = title;
}

/** @param {Line} line */
function show(line) {
  if (line.entry) showEntry(line.entry);
  if (line.list) refill(element("list", HTMLElement), line.list);
  cursor = line.cursor ?? cursor;
  if (line.status) {
    element("status", HTMLElement).textContent = line.status.text;
    element("stop", HTMLElement).hidden = !line.status.is_busy;
    if (line.status.title !== null) showTitle(line.status.title);
    if (!line.has_preview) preview.hidden = true;
  }
  if (line.preview) {
    element("growing", HTMLElement).innerHTML = line.preview.html;
    element("activity", HTMLElement).textContent = line.preview.activity ?? (line.preview.html ? "Writing" : "Thinking");
    preview.hidden = false;
  }
}

entries.addEventListener("click", async ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  const message = Number(target.closest("article")?.dataset.message);
  target.disabled = true;
  try {
    await post(`${address}/buttons`, { message, button: Number(target.dataset.button) });
    if (last === undefined) location.assign(address);
    element("scroller", HTMLElement).scrollTop = 0;
    dispatchEvent(new Event("moved"));
  } catch (error) {
    const notice = document.getElementById("trouble");
    if (notice) tell(notice, error);
    else alert(error);
  }
  target.disabled = false;
});

/** @param {Event} event */
async function loadDiff({ target }) {
  if (!(target instanceof HTMLDetailsElement && target.open && target.lastElementChild instanceof HTMLElement)) return;
  try {
    target.lastElementChild.innerHTML = await (await request(target.dataset.load ?? "")).text();
  } catch (error) {
    tell(target.lastElementChild, error);
  }
}

// This event does not bubble.
entries.addEventListener("toggle", loadDiff, { capture: true });

if (last !== undefined) {
  startComposer(address);
  const [scroller, toEnd] = [element("scroller", HTMLElement), element("to-end", HTMLElement)];
  // It scrolls in reverse, so 0 is its end.
  scroller.addEventListener("scroll", () => (toEnd.hidden = -scroller.scrollTop < scroller.clientHeight));
  toEnd.addEventListener("click", () => (scroller.scrollTop = 0));
  const offline = element("offline", HTMLElement);
  const refusal = await follow(() => `${address}/stream?after=${cursor}`, show, (isConnected) => (offline.hidden = isConnected));
  tell(element("trouble", HTMLElement), refusal);
}
