// Evie's side of pi. It forwards every decision to the daemon, and shapes what the model is sent.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { compactInTime } from "./compaction.ts";
import { watchForCuts } from "./cut.ts";
import { setup } from "./daemon.ts";
import { keepHistorySound } from "./history.ts";
import { recoverFromFailures } from "./recovery.ts";
import { forwardTools } from "./tools.ts";
import { fitToWindow } from "./window.ts";

export default function (pi: ExtensionAPI): void {
  for (const [name, provider] of Object.entries(setup.providers)) pi.registerProvider(name, provider);
  for (const [name, server] of Object.entries(setup.mcpServers)) pi.registerMcpServer(name, server);
  forwardTools(pi);
  keepHistorySound(pi);
  fitToWindow(pi);
  watchForCuts(pi);
  compactInTime(pi);
  recoverFromFailures(pi);

  // An idle Evie makes no model call, not even to keep a cache warm.
  pi.on("cache_warming_decision", (_event, ctx) => (ctx.isIdle() ? { action: "stop" } : undefined));
}
