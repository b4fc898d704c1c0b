// Keeps outside content out of a summary, so that it leaves the context with its messages. The daemon knows which
// requests have brought any, and ends the conversation's mark once it hears that all of them are left out.

import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { channel } from "./daemon.ts";
import { note, requestsIn, split } from "./history.ts";

/** Stored with a compaction. */
export interface Details {
  leftOut: number[];
  /** Those of the exchange that the cut goes through. */
  openRequests: number[];
  /** If that exchange has outside content: the two parts of the summary. */
  own?: string;
  open?: string;
}

interface Sorted {
  /** What the lasting summary is written from. */
  own: AgentMessage[];
  /** The exchange that the cut goes through. It has `messages` only if they are not among `own`. */
  open?: { requests: number[]; previous: string; messages?: AgentMessage[] };
  leftOut: number[];
}

const LEFT_OUT = "[The answer drew on outside content, and is left out. search_history finds it.]";

/** By request: the person's own words in it. Without an answer nothing is left out, and the mark stays. */
async function outsideRequests(ctx: ExtensionContext, signal: AbortSignal | undefined): Promise<Map<number, string>> {
  const answer = await channel(ctx, signal)({ op: "outside" }).catch(() => "[]");
  return new Map((JSON.parse(answer) as { request: number; words: string }[]).map(({ request, words }) => [request, words]));
}

/** `messages` are to be summarised, and `later` stay as they are. */
export async function sortByTrust(
  ctx: ExtensionContext,
  signal: AbortSignal | undefined,
  input: { messages: AgentMessage[]; later: AgentMessage[]; isMidRequest: boolean; earlier: Partial<Details> | undefined },
): Promise<Sorted> {
  const outside = await outsideRequests(ctx, signal);
  const exchanges = split(input.messages);
  const sorted: Sorted = { own: [], leftOut: [] };
  for (const [index, { messages }] of exchanges.entries()) {
    // The first is the rest of the one that the last cut went through.
    const requests = [...(index === 0 ? (input.earlier?.openRequests ?? []) : []), ...requestsIn(messages)];
    const isOutside = requests.some((request) => outside.has(request));
    if (input.isMidRequest && index === exchanges.length - 1) {
      sorted.open = { requests, previous: (index === 0 && input.earlier?.open) || "", ...(isOutside && { messages }) };
    } else if (isOutside) {
      const content = requests.map((request) => outside.get(request) ?? "").join("\n").trim() || "[Outside content]";
      sorted.own.push({ role: "user", content, timestamp: 0 }, note(LEFT_OUT));
      sorted.leftOut.push(...requests);
    }
    if (!isOutside) sorted.own.push(...messages);
  }
  // Another try of the same request may still be there.
  const staying = new Set([...requestsIn(input.later), ...(sorted.open?.requests ?? [])]);
  return { ...sorted, leftOut: sorted.leftOut.filter((request) => !staying.has(request)) };
}
