// Connects the emulator to a program that runs on Evie's server.

import { FitAddon } from "/terminal/modules/addon-fit.mjs";
import { Terminal } from "/terminal/modules/xterm.mjs";
import { Refusal, element, follow, pause, post, tell } from "./net.js";

/** @typedef {{ bytes?: string, total: number, is_replay: boolean, has_ended: boolean }} Line */

/** @type {Record<string, string>} The keys that a phone lacks. */
const KEYS = { escape: "\x1b", tab: "\t", interrupt: "\x03", up: "\x1b[A", down: "\x1b[B" };

const screen = element("screen", HTMLElement);
const trouble = element("trouble", HTMLElement);
const keys = element("keys", HTMLElement);
const { address } = screen.dataset;
const terminal = new Terminal({
  fontFamily: getComputedStyle(screen).getPropertyValue("--mono"),
  fontSize: 14,
  minimumContrastRatio: 4.5,
  theme: { background: "#111312", foreground: "#e8eae5", cursor: "#82cfac" },
});
const fit = new FitAddon();
let seen = 0;
let isReplaying = true;
/** @type {string | null} What has yet to be sent. An empty text only tells the size. */
let pending = null;
let isSending = false;
const page = Math.random().toString(36).slice(2);
let sent = 0;

/**
 * One request at a time, each until it has arrived. A command with a gap in it could be another command, so after a
 * refusal nothing more is sent.
 * @param {string} typed
 */
async function send(typed) {
  pending = (pending ?? "") + typed;
  if (isSending) return;
  isSending = true;
  while (pending !== null) {
    const text = pending;
    pending = null;
    const place = [page, ++sent];
    for (let failures = 0; ; failures++) {
      try {
        await post(`${address}/input`, { text, columns: terminal.cols, rows: terminal.rows, place });
        if (failures > 0) tell(trouble, "");
        break;
      } catch (error) {
        if (error instanceof Refusal) return tell(trouble, error);
        tell(trouble, "No connection. What you type is sent, in order, once it is back.");
        await pause(failures);
      }
    }
  }
  isSending = false;
}

/** @param {Line} line */
function show({ bytes, total, is_replay: isReplay, has_ended: hasEnded }) {
  if (bytes === undefined) return;
  seen = total;
  if (isReplay) isReplaying = true;
  terminal.write(
    Uint8Array.from(atob(bytes), (byte) => byte.charCodeAt(0)),
    () => {
      if (isReplay) isReplaying = false;
    },
  );
  if (hasEnded) tell(trouble, "The program has ended. Close this tab, or open another.");
}

terminal.loadAddon(fit);
terminal.open(screen);
fit.fit();
terminal.focus();
// While old output is shown again, the emulator answers the questions in it. Those answers begin with an escape.
terminal.onData((typed) => (isReplaying && typed.startsWith("\x1b")) || send(typed));
terminal.attachCustomKeyEventHandler((event) => {
  if (event.key !== "Escape" || !event.shiftKey) return true;
  keys.querySelector("button")?.focus();
  return false;
});
keys.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  void send(KEYS[target.dataset.key ?? ""] ?? "");
  terminal.focus();
});
new ResizeObserver(() => {
  fit.fit();
  void send("");
}).observe(screen);

const onConnection = (/** @type {boolean} */ isConnected) => tell(trouble, isConnected ? "" : "No connection. Trying again.");
tell(trouble, await follow(() => `${address}/output?after=${seen}`, show, onConnection));
