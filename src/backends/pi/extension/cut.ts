// Notices that a server has left out part of a request without a word, as Ollama does with the oldest messages.
// It shows in the tokens that the server counts: every word and every number takes at least one.
import type { Api, AssistantMessage, Model } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { setup } from "./daemon.ts";
import { windowOf } from "./window.ts";

/** A smaller count is no context's size. */
const MIN_COUNT = 1500;
/** For what a chat template leaves out. */
const TOLERANCE = 100;
const WORD = /[\p{L}\p{M}]+|\p{N}+/gu;

/** As OpenAI's chat has it. */
interface Payload {
  messages?: { role: string; content?: string | { text?: string }[] | null }[];
  tools?: { function?: { description?: string } }[];
}

interface Sent {
  /** The tools, and then each message. */
  parts: string[];
  words: number;
  opensTurn: boolean;
}

interface Counts {
  /** The most that the server has taken. */
  most: number;
  /** The first request of the last turn, and how many more tokens than words it had. */
  opening?: { parts: string[]; surplus: number };
  /** It counts only what it had not seen before, so its counts tell nothing. */
  countsOnlyNew?: boolean;
  isTold?: boolean;
}

const counts = new WeakMap<Model<Api>, Counts>();
let sent: Sent | undefined;

function measure({ messages = [], tools = [] }: Payload): Sent {
  const texts = messages.map(({ content }) => (typeof content === "string" ? content : (content ?? []).map((it) => it.text ?? "").join(" ")));
  // Templates drop the reasoning of earlier answers.
  const kept = texts.map((text) => text.split("</think>").at(-1) ?? "");
  const words = [...kept, ...tools.map((tool) => tool.function?.description ?? "")].join(" ").match(WORD)?.length ?? 0;
  const parts = [tools, ...messages].map((part) => JSON.stringify(part));
  return { parts, words, opensTurn: messages.at(-1)?.role === "user" };
}

export function watchForCuts(pi: ExtensionAPI): void {
  pi.on("before_provider_request", ({ payload }, ctx) => {
    sent = ctx.model && ctx.model.provider in setup.providers ? measure(payload as Payload) : undefined;
  });
}

/** If the request for `answer` was cut, the user is told, and this returns the window that is safe. */
export function noticeCut(answer: AssistantMessage, model: Model<Api>, ctx: ExtensionContext): number | undefined {
  const counted = answer.usage.input + answer.usage.cacheRead + answer.usage.cacheWrite;
  if (!sent || answer.stopReason === "error" || counted === 0) return;
  const { parts, words, opensTurn } = sent;
  const known = counts.get(model) ?? { most: 0 };
  counts.set(model, known);
  known.most = Math.max(known.most, counted);
  known.countsOnlyNew ||= counted < MIN_COUNT && counted < words;
  // What is left of a request that was cut still fills much of the context.
  if (known.countsOnlyNew || counted < Math.max(MIN_COUNT, known.most / 3)) return;
  // A request that only adds to an earlier one cannot have a smaller surplus. That shows a cut much sooner.
  const earlier = known.opening?.parts.every((part, index) => part === parts[index]) ? known.opening.surplus : 0;
  if (counted - words >= earlier - TOLERANCE) {
    if (opensTurn) known.opening = { parts, surplus: counted - words };
    return;
  }
  if (!known.isTold) {
    const advice = "Raise the context on that server, or set EVIE_CONTEXT_WINDOW to its size.";
    ctx.ui.notify(`The model's server has left out part of our conversation: it took only about ${known.most} tokens. I will keep it shorter. ${advice}`);
  }
  known.isTold = true;
  return Math.min(windowOf(model), Math.max(known.most, setup.minContextWindow));
}
