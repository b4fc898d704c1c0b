// Takes the code from the link. Only a press uses it up, so a preview that runs scripts does not.

import { element } from "./net.js";

function takeCode() {
  if (!location.hash) return;
  element("link", HTMLInputElement).value = location.hash;
  element("by-hand", HTMLElement).hidden = true;
  element("sign-in", HTMLButtonElement).focus();
}

takeCode();
addEventListener("hashchange", takeCode);
