// What the scripts share: finding elements, and talking to Evie.

/** Evie has said no, so trying again would not help. */
export class Refusal extends Error {}

/** Evie sends a line every 25 seconds. After this long without one, the connection is dead. */
const SILENCE_MS = 60_000;
const LONGEST_PAUSE_MS = 10_000;

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 * @returns {T}
 */
export function element(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`The page has no #${id}.`);
  return found;
}

/**
 * Shows `text` in a notice, or hides the notice if there is none.
 * @param {HTMLElement} notice
 * @param {unknown} text
 */
export function tell(notice, text) {
  notice.hidden = !text;
  notice.textContent = text instanceof Error ? text.message : String(text);
}

/**
 * Replaces a list with one that Evie has rendered. The link that has the focus keeps it.
 * @param {HTMLElement} list
 * @param {string} html
 */
export function refill(list, html) {
  const focused = list.querySelector("a:focus")?.getAttribute("href");
  list.innerHTML = html;
  [...list.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
}

/**
 * @param {string} address
 * @param {RequestInit} [options]
 * @returns {Promise<Response>}
 */
export async function request(address, options) {
  const response = await fetch(address, options).catch((/** @type {unknown} */ cause) => {
    throw new Error("Evie cannot be reached. Try again in a moment.", { cause });
  });
  if (response.ok) return response;
  if (response.status === 401) location.assign("/login");
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const why = page.getElementById("problem")?.textContent ?? `Evie refused that (${response.status} ${response.statusText}).`;
  // What a proxy says while Evie is away is no refusal, and neither is being signed out.
  throw response.status === 401 || response.status > 500 ? new Error(why) : new Refusal(why);
}

/**
 * @param {string} address
 * @param {object} body
 */
export function post(address, body) {
  return request(address, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });
}

/**
 * Waits longer after each failure, but not once the network is back or the page is shown again.
 * @param {number} failures
 * @returns {Promise<void>}
 */
export function pause(failures) {
  return new Promise((resolve) => {
    const done = new AbortController();
    const end = () => {
      done.abort();
      resolve();
    };
    setTimeout(end, Math.min(250 * 2 ** failures, LONGEST_PAUSE_MS));
    addEventListener("online", end, { signal: done.signal });
    document.addEventListener("visibilitychange", end, { signal: done.signal });
  });
}

/**
 * Reads a stream of JSON lines for as long as the page is open, and connects again whenever it breaks.
 * A hidden page lets go of it, because a browser allows only six connections to one server.
 * @template Line
 * @param {() => string} address It is asked for at each connection, so it can say where to go on.
 * @param {(line: Line) => void} onLine
 * @param {(isConnected: boolean) => void} [onConnection]
 * @returns {Promise<Refusal>}
 */
export async function follow(address, onLine, onConnection) {
  for (let failures = 0; ; failures++) {
    if (document.hidden) await new Promise((shown) => document.addEventListener("visibilitychange", shown, { once: true }));
    const connection = new AbortController();
    const close = () => connection.abort();
    document.addEventListener("visibilitychange", close, { signal: connection.signal });
    addEventListener("offline", close, { signal: connection.signal });
    let watchdog = setTimeout(close, SILENCE_MS);
    try {
      const response = await request(address(), { signal: connection.signal });
      const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
      failures = 0;
      onConnection?.(true);
      let rest = "";
      for (let chunk = await reader?.read(); chunk?.done === false; chunk = await reader?.read()) {
        clearTimeout(watchdog);
        watchdog = setTimeout(close, SILENCE_MS);
        const lines = (rest + chunk.value).split("\n");
        rest = lines.pop() ?? "";
        lines.forEach((line) => onLine(JSON.parse(line)));
      }
    } catch (error) {
      if (error instanceof Refusal) return error;
      if (!document.hidden) onConnection?.(false);
    } finally {
      clearTimeout(watchdog);
      close();
    }
    await pause(failures);
  }
}
