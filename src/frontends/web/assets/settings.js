// The Settings pages: a button that says it is at work, the browser's time zone, and pages that wait for something.

import { follow } from "./net.js";

document.addEventListener("submit", (event) => {
  const button = event.submitter;
  if (!button?.dataset.busy || event.defaultPrevented) return;
  const label = button.textContent;
  button.textContent = button.dataset.busy;
  // The browser's Back button shows the page as it was left.
  addEventListener("pageshow", () => (button.textContent = label), { once: true });
});

const zone = document.querySelector("[data-zone]");
if (zone instanceof HTMLInputElement) zone.value = Intl.DateTimeFormat().resolvedOptions().timeZone || zone.value;

const waiting = document.querySelector("[data-wait]");
if (waiting instanceof HTMLElement) {
  const { wait = "", then = "" } = waiting.dataset;
  /** @param {{ hasNews?: boolean }} line */
  const goOn = (line) => line.hasNews && location.replace(then);
  void follow(() => wait, goOn);
}
