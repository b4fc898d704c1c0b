// The history as the model gets it: the roles take turns, and only the last request is open.
// It is worked out from the session before each call, so it also holds after a crash.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import {
  type AssistantMessage,
  contentText,
  getCurrentSystemMessage,
  type ImageContent,
  type Message,
  type SystemMessage,
  type TextContent,
  type UserMessage,
} from "@earendil-works/pi-ai";
import { convertToLlm, type ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { withPlainSearch } from "./tools.ts";

/** What the daemon sends with a prompt, after a NUL. */
interface Envelope {
  /** The same for each try of one request. */
  request: number;
  /** For a skill or template, in whose own message it would be taken for arguments. */
  preface: string | null;
}

/** Stored in the session, with the user's message. */
interface Tag {
  evie?: { request?: number; steers: boolean };
}

/** A request of the user, and all that followed it. */
interface Exchange {
  request?: number;
  messages: AgentMessage[];
}

type Block = TextContent | ImageContent;

export const CLOSED = "[This request was cancelled, or failed. It is closed: I will not take it up again unless asked.]";
/** A list of the tools that had run may follow it. */
export const DISCARDED = "[A message that the model could not take is left out here.]";
const INTERRUPTED = "[I was interrupted here.]";
const REPEATED = "[The request that is repeated below.]";
// pi's own words for the same purpose.
const AFTER_TOOLS = "I have processed the tool results.";
const OLD_PICTURE = "[The picture is no longer shown. Read its file to see it again.]";
/** A picture is shown in its own exchange and the next two, for questions about it. */
const PICTURE_EXCHANGES = 3;

function blocks(content: string | Block[]): Block[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

export function requestsIn(messages: AgentMessage[]): number[] {
  return messages.flatMap((message) => (message as Tag).evie?.request ?? []);
}

export function note(text: string): AssistantMessage {
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };
  const usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, totalTokens: 0, cost };
  const content = blocks(text) as TextContent[];
  return { role: "assistant", content, api: "evie", provider: "evie", model: "evie", usage, stopReason: "stop", timestamp: 0 };
}

/** A very small model copies these notes. That is no answer, and left in the history it would breed more. */
export function refuseImitation(answer: AssistantMessage): void {
  const text = contentText(answer.content).trim();
  if (answer.stopReason !== "stop" || ![CLOSED, INTERRUPTED].some((own) => text.startsWith(own.slice(0, 24)))) return;
  answer.stopReason = "error";
  answer.errorMessage = "the model only repeated a note from its history";
}

function callsTool(message: AgentMessage): boolean {
  return message.role === "assistant" && message.content.some((block) => block.type === "toolCall");
}

/** Servers get no failed answer and no empty one. */
export function isSent(message: AgentMessage): boolean {
  if (message.role !== "assistant") return message.role !== "system";
  if (message.stopReason === "error" || message.stopReason === "aborted") return false;
  return callsTool(message) || message.content.some((block) => block.type === "text" && block.text.trim() !== "");
}

/** Not a summary, a preface or another extension's message. */
function isDialogue(message: AgentMessage): boolean {
  return ["user", "assistant", "toolResult"].includes(message.role);
}

function isAnswered({ messages }: Exchange): boolean {
  const last = messages.findLast(isDialogue);
  return last === undefined || (last.role === "assistant" && !callsTool(last));
}

export function split(history: AgentMessage[]): Exchange[] {
  let current: Exchange = { messages: [] };
  const exchanges = [current];
  for (const message of history.filter(isSent)) {
    if (message.role === "user") {
      const tag = (message as Tag).evie;
      if (!tag?.steers || isAnswered(current)) {
        const preface = current.messages.splice(current.messages.findLastIndex(isDialogue) + 1);
        current = { request: tag?.request, messages: preface };
        exchanges.push(current);
      }
    }
    current.messages.push(message);
  }
  return exchanges;
}

function hasPicture(message: AgentMessage): boolean {
  const canHold = message.role === "user" || message.role === "toolResult";
  return canHold && blocks(message.content).some((block) => block.type === "image");
}

function withoutPictures(message: AgentMessage): AgentMessage {
  if (message.role !== "user" && message.role !== "toolResult") return message;
  const content = blocks(message.content).flatMap((block) => (block.type === "image" ? blocks(OLD_PICTURE) : [block]));
  return { ...message, content };
}

function toolsListedIn(message: AgentMessage): string {
  const text = message.role === "user" ? contentText(message.content) : "";
  return text.startsWith(DISCARDED) ? text.slice(DISCARDED.length) : "";
}

function showsWork(message: AgentMessage): boolean {
  return callsTool(message) || message.role === "toolResult" || toolsListedIn(message) !== "";
}

function repeated(message: AgentMessage): AgentMessage {
  return message.role === "user" ? { ...message, content: REPEATED + toolsListedIn(message) } : message;
}

/** An earlier try of a request stays only for what its tools did. */
function superseded({ messages }: Exchange): AgentMessage[] {
  const work = messages.slice(0, messages.findLastIndex(showsWork) + 1);
  if (work.length === 0) return messages.filter((message) => !isDialogue(message));
  return [...work.map(repeated), note(INTERRUPTED)];
}

/** Many chat templates refuse two messages of the user in a row, and one right after a tool's result. */
function takingTurns(messages: Message[]): Message[] {
  const result: Message[] = [];
  for (const message of messages) {
    const last = result.at(-1);
    if (message.role === "user" && last?.role === "user") {
      const content = [...blocks(last.content), ...blocks("\n\n"), ...blocks(message.content)];
      result[result.length - 1] = { role: "user", content: joinTexts(content), timestamp: Math.max(last.timestamp, message.timestamp) };
      continue;
    }
    if (message.role === "user" && last?.role === "toolResult") result.push(note(AFTER_TOOLS));
    result.push(message);
  }
  return result;
}

/** Anthropic refuses a block that is only white space. */
function joinTexts(content: Block[]): UserMessage["content"] {
  const text = content.map((block) => (block.type === "text" ? block.text : "")).join("");
  return [...blocks(text), ...content.filter((block) => block.type === "image")];
}

/** With `isOver`, the last request is not open either. */
export function soundHistory(history: AgentMessage[], isOver: boolean): Message[] {
  const exchanges = split(history);
  const open = isOver ? undefined : exchanges.at(-1);
  const lastTries = new Map(exchanges.map((exchange) => [exchange.request, exchange]));
  // A picture may be why a request failed, and some servers take only one request's.
  const illustrated = exchanges
    .slice(-PICTURE_EXCHANGES)
    .findLast((exchange) => exchange.messages.some(hasPicture) && (exchange === open || isAnswered(exchange)));
  const messages = exchanges.flatMap((exchange) => {
    if (exchange.request !== undefined && lastTries.get(exchange.request) !== exchange) {
      return superseded(exchange).map(withoutPictures);
    }
    const kept = exchange === illustrated ? exchange.messages : exchange.messages.map(withoutPictures);
    return exchange === open || isAnswered(exchange) ? kept : [...kept, note(CLOSED)];
  });
  return takingTurns(convertToLlm(messages));
}

/** For each tool that was loaded on the way, the id of the call after which that was. */
function loadingCalls(messages: AgentMessage[]): Map<string, string | undefined> {
  const calls = new Map<string, string | undefined>();
  let call: string | undefined;
  for (const message of messages) {
    if (message.role !== "system") call = message.role === "toolResult" ? message.toolCallId : undefined;
    else for (const { name } of message.toolsAdded ?? []) if (!calls.has(name)) calls.set(name, call);
  }
  return calls;
}

/**
 * Such a tool is declared where it was loaded, so the start of the request stays in the provider's cache.
 * For a model that cannot take that, pi moves it to the start.
 */
function withLoadedTools(system: SystemMessage, history: Message[], calls: Map<string, string | undefined>): Message[] {
  const atStart = new Set(system.toolsAdded);
  const messages = history.flatMap((message): Message[] => {
    if (message.role !== "toolResult") return [message];
    const toolsAdded = [...atStart].filter(({ name }) => calls.get(name) === message.toolCallId);
    toolsAdded.forEach((tool) => atStart.delete(tool));
    return toolsAdded.length > 0 ? [message, { role: "system", content: "", toolsAdded, timestamp: message.timestamp }] : [message];
  });
  return [{ ...system, toolsAdded: [...atStart] }, ...messages];
}

export function keepHistorySound(pi: ExtensionAPI): void {
  // The prompt and the steering messages that pi has yet to put before the model.
  let waiting: Tag["evie"][] = [];

  pi.on("input", (event, ctx) => {
    const [text = "", json] = event.text.split("\0");
    const envelope = json === undefined ? undefined : (JSON.parse(json) as Envelope);
    if (ctx.isIdle()) waiting = [];
    waiting.push({ request: envelope?.request, steers: !ctx.isIdle() });
    if (envelope?.preface) pi.sendMessage({ customType: "evie", content: envelope.preface, display: false });
    return { action: "transform", text };
  });

  pi.on("message_end", ({ message }) => {
    if (message.role === "user") (message as Tag).evie = waiting.shift();
  });

  // One system prompt, as it is now. On resume some models would otherwise get the old one too.
  pi.on("context_with_system", ({ messages }) => {
    const system = getCurrentSystemMessage(messages);
    const history = soundHistory(messages, false);
    if (!system) return { messages: history };
    system.toolsAdded &&= system.toolsAdded.map(withPlainSearch);
    return { messages: withLoadedTools(system, history, loadingCalls(messages)) };
  });
}
