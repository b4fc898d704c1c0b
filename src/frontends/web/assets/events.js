// Shows events as they arrive.

import { element, follow, refill } from "./net.js";

/** @param {{ html?: string }} line */
function show({ html }) {
  if (html !== undefined) refill(element("events", HTMLElement), html);
}

void follow(() => `/automations/events/stream${location.search}`, show);
