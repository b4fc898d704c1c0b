// Recognises that a request was too long for the model, in each server's own words.
import { type Api, type AssistantMessage, isContextOverflow, type Model } from "@earendil-works/pi-ai";
import { setWindow, windowOf } from "./window.ts";

/** pi compacts and tries again on this word, and the daemon knows an overflow by it. */
const MARK = "context_length_exceeded";

/** Those that pi does not know. */
const WORDINGS = [
  /prompt is longer than the context length/i, // Ollama
  /input length.* exceeds the .*context length/i, // Ollama
  /context size has been exceeded/i, // llama.cpp, LM Studio
  /larger than the max context size/i, // llama.cpp
  /longer than the maximum model length/i, // vLLM
  /cannot be greater than max_(model_len|total_tokens)/i, // vLLM
  /tokens when context (the )?overflows/i, // LM Studio
  /n_keep\D+\d+\)? ?>= ?n_ctx/i, // LM Studio
  /reached context length of \d+/i, // LM Studio
];
/** A number after "by" is the excess. */
const STATED_WINDOW = /(?:context (?:length|size)|model length|max_model_len|max_total_tokens|n_ctx)\D{1,20}(?<!by )(\d{4,})/i;

/** Marks `answer` if it is an overflow. A server that names a smaller window than the config's is believed. */
export function noticeOverflow(answer: AssistantMessage, model: Model<Api>): boolean {
  // pi asks for one token when the input leaves no room, and a server that cuts the input silently gives one.
  const hadNoRoom = answer.stopReason === "length" && answer.usage.output <= 1 && answer.usage.input > 0;
  const error = answer.errorMessage ?? "";
  const isRefused = answer.stopReason === "error" && (isContextOverflow(answer) || WORDINGS.some((words) => words.test(error)));
  if (!hadNoRoom && !isRefused) return false;
  answer.stopReason = "error";
  answer.errorMessage = `${MARK}: ${error || "the input left no room for an answer"}`;
  shrink(model, Number(STATED_WINDOW.exec(error)?.[1]));
  return true;
}

/** An answer to a request that the server has cut counts as an overflow. */
export function refuseCutAnswer(answer: AssistantMessage, model: Model<Api>, safeWindow: number | undefined): void {
  if (safeWindow === undefined) return;
  shrink(model, safeWindow);
  answer.stopReason = "error";
  answer.errorMessage = `${MARK}: the server has cut the request`;
}

function shrink(model: Model<Api>, window: number): void {
  if (!(window < windowOf(model))) return;
  setWindow(model, window);
  model.maxTokens = Math.min(model.maxTokens, Math.floor(window / 4));
}

/**
 * pi takes an answer that is cut off before its limit for a full context. With room left, it was the server's own
 * limit, which then counts until the function that this returns is called.
 */
export function excuseShortAnswer(answer: AssistantMessage, model: Model<Api>): (() => void) | undefined {
  if (answer.stopReason !== "length" || answer.usage.totalTokens > windowOf(model) / 2) return;
  const limit = model.maxTokens;
  model.maxTokens = Math.min(limit, answer.usage.output);
  return () => void (model.maxTokens = limit);
}
