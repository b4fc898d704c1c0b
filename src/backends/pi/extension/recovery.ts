// Lets the daemon end a turn between two model calls, and say what follows a failed one.
import type { AssistantMessage } from "@earendil-works/pi-ai";
import {
  estimateTokens,
  type ExtensionAPI,
  type ExtensionContext,
  type SessionBoundaryDraft,
  type SessionEntry,
} from "@earendil-works/pi-coding-agent";
import { compact } from "./compaction.ts";
import { noticeCut } from "./cut.ts";
import { channel } from "./daemon.ts";
import { CLOSED, DISCARDED, isSent, refuseImitation } from "./history.ts";
import { excuseShortAnswer, noticeOverflow, refuseCutAnswer } from "./overflow.ts";
import { windowOf } from "./window.ts";

/** The daemon's `Recovery`. It applies once pi's own retries are used up. */
type Recovery = "keep" | "discard" | "retry" | "compact";

/** What tools did has happened all the same. Their input and results may be what was refused. */
function workDone(run: SessionEntry[]): string {
  const blocks = run.flatMap((entry) => (entry.type === "message" && entry.message.role === "assistant" ? entry.message.content : []));
  const calls = blocks.flatMap((block) => (block.type === "toolCall" ? [`${block.name} ${block.arguments.path ?? ""}`.trim().slice(0, 100)] : []));
  return calls.length > 0 ? `\n[These tools had run for it: ${[...new Set(calls)].slice(0, 20).join(", ")}]` : "";
}

function isStep(entry: SessionEntry): boolean {
  return entry.type === "message" && entry.message.role === "assistant" && isSent(entry.message);
}

/** Takes this request out of the history, because something in it may fail every later one. */
function discardRequest(ctx: ExtensionContext, before: string | null): SessionBoundaryDraft[] {
  const branch = ctx.sessionManager.getBranch();
  const run = branch.slice(branch.findIndex((entry) => entry.id === before) + 1);
  // A summary made meanwhile quotes the request, so the last step stays, to close it.
  const closing = run.some((entry) => entry.type === "compaction") ? run.findLast(isStep) : undefined;
  return run.flatMap((entry): SessionBoundaryDraft[] => {
    if (entry.type !== "message" || entry.message.role === "system") return [];
    if (entry === closing) return [{ type: "context_edit", targetId: entry.id, replacement: { content: CLOSED } }];
    const replacement = entry.message.role === "user" ? { content: DISCARDED + workDone(run) } : null;
    return [{ type: "context_edit", targetId: entry.id, replacement }];
  });
}

/** pi goes on only from a history that does not end in an answer, not even a failed one. */
function omitFailure(ctx: ExtensionContext): SessionBoundaryDraft[] {
  const last = ctx.sessionManager.buildSessionProjection().entries.findLast((entry) => entry.messages.length > 0);
  return last?.messages[0]?.role === "assistant" ? [{ type: "context_edit", targetId: last.sourceEntry.id, replacement: null }] : [];
}

/** Some servers count nothing, and the budget must hold for them too. */
function estimateUsage(answer: AssistantMessage, ctx: ExtensionContext): void {
  const input = ctx.getContextUsage()?.tokens ?? 0;
  const output = estimateTokens(answer);
  answer.usage = { ...answer.usage, input, output, totalTokens: input + output };
}

export function recoverFromFailures(pi: ExtensionAPI): void {
  let entryBeforeRequest: string | null = null;
  let isAnswered = true;
  let calls = 0;
  let recovery: Recovery = "keep";
  let isListening = false;
  let restoreLimit: (() => void) | undefined;

  const recover = async (ctx: ExtensionContext): Promise<{ entries: SessionBoundaryDraft[]; continue?: boolean }> => {
    if (recovery === "keep") return { entries: [] };
    if (recovery === "retry") return { entries: omitFailure(ctx), continue: true };
    const compaction = recovery === "compact" ? await compact(pi, ctx, "refusal", ctx.signal) : undefined;
    if (!compaction) return { entries: discardRequest(ctx, entryBeforeRequest) };
    return { entries: [...omitFailure(ctx), { type: "compaction", ...compaction }], continue: true };
  };

  pi.on("before_agent_start", () => {
    isAnswered = true;
    calls = 0;
  });

  // A steering message that follows an answer starts a request of its own.
  pi.on("message_end", ({ message }, ctx) => {
    if (message.role === "user" && isAnswered) entryBeforeRequest = ctx.sessionManager.getLeafId();
    if (message.role !== "system") isAnswered = message.role === "assistant" && message.stopReason === "stop";
  });

  pi.on("context_with_system", async (_event, ctx) => {
    recovery = "keep";
    restoreLimit?.();
    if (calls++ > 0) await channel(ctx, ctx.signal)({ op: "step" }).catch(() => ctx.abort());
  });

  pi.on("message_end", async ({ message }, ctx) => {
    if (message.role !== "assistant" || message.stopReason === "aborted" || !ctx.model) return;
    const believed = windowOf(ctx.model);
    noticeOverflow(message, ctx.model);
    refuseCutAnswer(message, ctx.model, noticeCut(message, ctx.model, ctx));
    refuseImitation(message);
    restoreLimit = excuseShortAnswer(message, ctx.model);
    if (message.stopReason !== "error") return void (message.usage.totalTokens || estimateUsage(message, ctx));

    const hasShrunk = windowOf(ctx.model) < believed;
    const wanted = (await channel(ctx, ctx.signal)({ op: "failed", error: message.errorMessage ?? "" })) as Recovery;
    recovery = hasShrunk ? "retry" : wanted;
    // With a listener, pi copies the whole session at the end of each run, so there is none until it is needed.
    if (isListening) return;
    isListening = true;
    pi.on("agent_before_settle", async (event, settling) => {
      if (event.outcome !== "error") return;
      const result = await recover(settling);
      return { ...result, entries: [...event.entries, ...result.entries] };
    });
  });
}
