// The way to the daemon: pi's RPC dialog channel, which the agent's shell cannot reach.
import type { ExtensionAPI, ExtensionContext, ProviderConfig, ToolDefinition } from "@earendil-works/pi-coding-agent";

interface Setup {
  tools: Pick<ToolDefinition, "name" | "description" | "parameters" | "exposure">[];
  providers: Record<string, ProviderConfig>;
  mcpServers: Record<string, Parameters<ExtensionAPI["registerMcpServer"]>[1]>;
  maxContextTokens: number;
  minContextWindow: number;
}
type Answer = { ok: string } | { error: string };
export type Ask = (request: object) => Promise<string>;

export const setup = JSON.parse(process.env.EVIE_PI_SETUP ?? "") as Setup;

/** No answer counts as a refusal. */
export function channel(ctx: ExtensionContext, signal: AbortSignal | undefined): Ask {
  return async (request: object): Promise<string> => {
    // Without the signal, an open dialog would make `abort` hang.
    const raw = await ctx.ui.input("evie:request", JSON.stringify(request), { signal });
    if (raw === undefined && signal?.aborted) throw new Error("The turn was stopped. This may have run in part.");
    if (raw === undefined) throw new Error("Evie did not answer, so the call was blocked.");
    const answer = JSON.parse(raw) as Answer;
    if ("error" in answer) throw new Error(answer.error);
    return answer.ok;
  };
}

export function reportFailedSummary(ctx: ExtensionContext, error: string): void {
  ctx.ui.setStatus("evie:summary-failed", error);
}
