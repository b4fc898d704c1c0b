// Writing and sending. A draft and each unsent message are kept in the browser, so a reload loses neither.
// A message is sent until Evie has it, under a key that makes it count once.

import { Refusal, element, pause, post, request, tell } from "./net.js";

/** @typedef {{ key: string, text: string, files: string[], written: number }} Outgoing */

const MAX_FILE_BYTES = 50_000_000;
const MAX_FILES = 20;
/** Evie is told again after this long that somebody is typing. */
const TYPING_MS = 60_000;

/** `crypto.randomUUID` needs https. */
function newKey() {
  return [...crypto.getRandomValues(new Uint32Array(4))].map((number) => number.toString(36)).join("-");
}

/** @param {string} address That of the chat. */
export function startComposer(address) {
  const form = element("composer", HTMLFormElement);
  const text = element("text", HTMLTextAreaElement);
  const picker = element("picker", HTMLInputElement);
  const trouble = element("trouble", HTMLElement);
  const commands = element("commands", HTMLElement);
  const hasKeyboard = matchMedia("(pointer: fine)").matches;
  /** @type {Map<string, File>} */
  const attached = new Map();
  let isDelivering = false;
  let toldOfTyping = 0;

  /** @returns {Outgoing[]} */
  const unsent = () => JSON.parse(localStorage.getItem(`unsent:${address}`) ?? "[]");

  /** @param {Outgoing[]} messages */
  function keepUnsent(messages) {
    if (messages.length > 0) localStorage.setItem(`unsent:${address}`, JSON.stringify(messages));
    else localStorage.removeItem(`unsent:${address}`);
    const bubbles = messages.map((message) => {
      return Object.assign(document.createElement("p"), { className: "entry mine plain", textContent: message.text || "A file" });
    });
    element("unsent", HTMLElement).replaceChildren(...bubbles);
  }

  async function deliver() {
    if (isDelivering) return;
    isDelivering = true;
    for (let failures = 0, [next] = unsent(); next; [next] = unsent()) {
      const { key } = next;
      try {
        await post(`${address}/messages`, { ...next, age_ms: Math.max(0, Date.now() - next.written) });
      } catch (error) {
        if (!(error instanceof Refusal)) {
          await pause(failures++);
          continue;
        }
        tell(trouble, `${error.message} Your message is back in the field below.`);
        setText(`${next.text}\n${text.value}`.trim());
      }
      failures = 0;
      keepUnsent(unsent().filter((message) => message.key !== key));
    }
    // Another tab may have delivered them.
    keepUnsent(unsent());
    isDelivering = false;
  }

  /** @param {string} value */
  function setText(value) {
    if (text.value !== value) text.value = value;
    text.style.height = "auto";
    text.style.height = `${text.scrollHeight}px`;
    const buttons = [...commands.querySelectorAll("button")];
    for (const button of buttons) button.hidden = !(/^\/\S*$/.test(value) && button.dataset.insert?.startsWith(value));
    commands.hidden = buttons.every((button) => button.hidden);
    if (value) localStorage.setItem(`draft:${address}`, value);
    else localStorage.removeItem(`draft:${address}`);
  }

  function showAttached() {
    const chips = [...attached].map(([key, { name }]) => {
      const chip = Object.assign(document.createElement("button"), { type: "button", textContent: `${name} ×` });
      chip.ariaLabel = `Remove ${name}`;
      chip.addEventListener("click", () => attached.delete(key) && showAttached());
      return chip;
    });
    element("attached", HTMLElement).replaceChildren(...chips);
  }

  /** @param {FileList | null | undefined} files */
  function attach(files) {
    for (const file of files ?? []) {
      if (file.size > MAX_FILE_BYTES) tell(trouble, `${file.name} is over the limit of 50 MB. Put it in the notes yourself.`);
      else if (attached.size >= MAX_FILES) tell(trouble, `A message takes ${MAX_FILES} files. Send the rest with another.`);
      else attached.set(newKey(), file);
    }
    showAttached();
  }

  /** The files go first. If one fails, all stays in the form. */
  async function send() {
    const button = element("send", HTMLButtonElement);
    if (button.disabled || (!text.value.trim() && attached.size === 0)) return;
    tell(trouble, "");
    button.disabled = true;
    try {
      for (const [key, file] of attached) {
        await request(`${address}/files?${new URLSearchParams({ key, name: file.name })}`, { method: "POST", body: file });
      }
      keepUnsent([...unsent(), { key: newKey(), text: text.value, files: [...attached.keys()], written: Date.now() }]);
      attached.clear();
      showAttached();
      setText("");
      element("scroller", HTMLElement).scrollTop = 0;
      void deliver();
    } catch (error) {
      tell(trouble, error);
    }
    button.disabled = false;
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    void send();
  });
  text.addEventListener("keydown", (event) => {
    const completion = commands.querySelector("button:not([hidden])");
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing && (hasKeyboard || event.ctrlKey)) void send();
    else if (event.key === "Tab" && !event.shiftKey && completion instanceof HTMLElement) completion.click();
    else return;
    event.preventDefault();
  });
  text.addEventListener("input", () => {
    setText(text.value);
    if (text.value.startsWith("/") || Date.now() - toldOfTyping < TYPING_MS) return;
    toldOfTyping = Date.now();
    // Without it, the answer only takes a moment longer.
    post(`${address}/typing`, {}).catch(() => {});
  });
  document.addEventListener("click", ({ target }) => {
    const offer = target instanceof Element && target.closest("[data-insert]");
    if (!(offer instanceof HTMLElement)) return;
    setText(offer.dataset.insert ?? "");
    text.focus();
  });
  // It does not wait behind unsent messages, and must not stop a later turn.
  element("stop", HTMLElement).addEventListener("click", () => {
    post(`${address}/messages`, { key: newKey(), text: "/stop" }).catch((/** @type {unknown} */ error) => tell(trouble, error));
  });

  element("attach", HTMLElement).addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => {
    attach(picker.files);
    picker.value = "";
  });
  text.addEventListener("paste", ({ clipboardData }) => attach(clipboardData?.files));
  document.addEventListener("dragover", (event) => event.preventDefault());
  document.addEventListener("drop", (event) => {
    if (event.dataTransfer?.files.length) event.preventDefault();
    attach(event.dataTransfer?.files);
  });

  setText(localStorage.getItem(`draft:${address}`) ?? text.value);
  keepUnsent(unsent());
  void deliver();
  if (hasKeyboard) text.focus();
}
