// Scales pi to the model's context window. pi's own numbers suit windows of 100,000 tokens and more.
import type { Api, Model } from "@earendil-works/pi-ai";
import { type ExtensionAPI, SettingsManager } from "@earendil-works/pi-coding-agent";
import { setup } from "./daemon.ts";

/** pi limits an answer to the window, less the input, less this. */
const PI_MARGIN_TOKENS = 4096;
const MAX_ANSWER_ROOM_TOKENS = 16_384;
/** In UTF-8, which evens out most of the difference between scripts. */
const BYTES_PER_TOKEN = 3.5;

const windows = new WeakMap<Model<Api>, number>();

/** The margin would take half of a small window, so pi is told of one that is larger by most of it. */
export function setWindow(model: Model<Api>, tokens: number): void {
  windows.set(model, tokens);
  model.contextWindow = tokens + Math.max(0, PI_MARGIN_TOKENS - Math.floor(tokens / 16));
}

export function windowOf(model: Model<Api>): number {
  const tokens = windows.get(model) ?? model.contextWindow;
  setWindow(model, tokens);
  return tokens;
}

/** The size of context at which it is compacted. */
export function contextLimit(model: Model<Api>): number {
  const window = windowOf(model);
  return Math.floor(Math.min(setup.maxContextTokens, window - Math.min(window / 4, MAX_ANSWER_ROOM_TOKENS)));
}

export function tokensIn(text: string): number {
  return Buffer.byteLength(text) / BYTES_PER_TOKEN;
}

/** About how many characters of `text` make `tokens`. */
export function charsFor(tokens: number, text: string): number {
  return Math.floor((tokens * BYTES_PER_TOKEN * text.length) / Math.max(1, Buffer.byteLength(text)));
}

function shortened(text: string, tokens: number, tool: string): string {
  const room = charsFor(tokens, text);
  if (text.length <= room) return text;
  if (tool === "read") {
    const start = text.slice(0, room);
    const lines = start.split("\n").length - 1;
    return `${start}\n[Cut after ${lines} lines, to fit the context. The file goes on: read it in parts, with offset.]`;
  }
  const gap = `[${text.length - room} characters are left out, to fit the context. Ask for less at a time.]`;
  return `${text.slice(0, room / 2)}\n${gap}\n${text.slice(text.length - room / 2)}`;
}

export function fitToWindow(pi: ExtensionAPI): void {
  // pi reads these from settings.json alone, which is the user's file and is shared by every model.
  const settings = SettingsManager.prototype;
  // Only pi.turn_timeout ends the wait for a slow model.
  settings.getHttpIdleTimeoutMs = (): number => 0;
  settings.getCompactionReserveTokens = (model: Model<Api> | undefined): number => {
    if (!model) return 0;
    const limit = contextLimit(model);
    return model.contextWindow - limit;
  };
  // So that pi always asks compaction.ts, which chooses what is kept.
  settings.getCompactionKeepRecentTokens = (): number => 1;

  pi.on("before_agent_start", (_event, ctx) => void (ctx.model && windowOf(ctx.model)));
  pi.on("model_select", ({ model }) => void windowOf(model));

  // The results of one step cannot be compacted apart, so together they get a third of the context.
  let calls = 1;
  pi.on("message_end", ({ message }, ctx) => {
    if (message.role === "assistant") calls = message.content.filter((block) => block.type === "toolCall").length;
    if (message.role !== "toolResult" || !ctx.model) return;
    const tokens = contextLimit(ctx.model) / 3 / Math.max(1, calls);
    for (const block of message.content) {
      if (block.type === "text") block.text = shortened(block.text, tokens, message.toolName);
    }
  });
}
