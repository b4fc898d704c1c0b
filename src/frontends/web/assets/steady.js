// A button that has just appeared or moved does not fire: the finger was on its way to what stood there before.
// This is no module, so that it runs before the page shows anything.
(() => {
  const SETTLE_MS = 500;
  /** A smaller shift leaves the finger on the same button. */
  const SLACK_PX = 8;
  /** Sending a message or a key takes nothing away, and is done quickly on purpose. */
  const BUTTONS = "form[method=post] button, button[form=editor], button[data-button]";
  /** @type {WeakMap<Element, DOMRect>} */
  const places = new WeakMap();
  /** @type {WeakMap<Element, number>} */
  const timers = new WeakMap();

  /** @param {Element} button */
  function hold(button) {
    button.setAttribute("aria-disabled", "true");
    clearTimeout(timers.get(button));
    timers.set(button, setTimeout(() => button.removeAttribute("aria-disabled"), SETTLE_MS));
  }

  /** @param {(was: DOMRect | undefined, is: DOMRect) => boolean} mustWait */
  function look(mustWait) {
    // All are measured before any is changed, so that the page is laid out only once.
    const found = [...document.querySelectorAll(BUTTONS)].map((button) => ({ button, place: button.getBoundingClientRect() }));
    for (const { button, place } of found) {
      if (mustWait(places.get(button), place)) hold(button);
      places.set(button, place);
    }
  }

  const holdAll = () => look(() => true);
  // What a person opens has no size until then, and was not under a finger before.
  const holdMoved = () => look((was, is) => !was || (was.width > 0 && Math.hypot(is.x - was.x, is.y - was.y) > SLACK_PX));

  new MutationObserver(holdMoved).observe(document, { subtree: true, childList: true, attributeFilter: ["hidden"] });
  document.addEventListener("load", holdMoved, { capture: true });
  // These are a person's own doing.
  for (const type of ["scroll", "resize", "toggle"]) addEventListener(type, () => look((was) => !was), { capture: true, passive: true });
  // The first is Evie's own, for when a script scrolls.
  for (const type of ["moved", "pageshow"]) addEventListener(type, holdAll);

  addEventListener(
    "click",
    (event) => {
      const button = event.target instanceof Element ? event.target.closest(BUTTONS) : null;
      // A key goes to the focus, wherever that is.
      if (!button || event.detail === 0) return;
      if (places.has(button) && !button.hasAttribute("aria-disabled")) return holdAll();
      event.preventDefault();
      event.stopPropagation();
    },
    { capture: true },
  );
})();
