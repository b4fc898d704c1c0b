// Evie's side of pi. It decides nothing: every tool call goes to the daemon over the RPC dialog
// channel, which the agent's shell cannot reach. No answer means that the call fails.
import {
  createEditToolDefinition,
  createReadToolDefinition,
  createWriteToolDefinition,
  type ExtensionAPI,
  type ExtensionContext,
  type ProviderConfig,
  type ToolDefinition,
} from "@earendil-works/pi-coding-agent";

interface Setup {
  tools: Pick<ToolDefinition, "name" | "description" | "parameters">[];
  provider: ProviderConfig | null;
}
interface Loaded {
  imageType: string | null;
  content: Buffer;
}
type Answer = { ok: string } | { error: string };
type Forward = (request: object) => Promise<string>;

const FILE_TOOLS = [createReadToolDefinition, createWriteToolDefinition, createEditToolDefinition];

function channel(ctx: ExtensionContext, signal: AbortSignal | undefined): Forward {
  return async (request: object): Promise<string> => {
    // Without the signal, an open dialog would make `abort` hang.
    const raw = await ctx.ui.input("evie:request", JSON.stringify(request), { signal });
    if (raw === undefined && signal?.aborted) throw new Error("The user stopped the turn. This may have run in part.");
    if (raw === undefined) throw new Error("Evie did not answer, so the call was blocked.");
    const answer = JSON.parse(raw) as Answer;
    if ("error" in answer) throw new Error(answer.error);
    return answer.ok;
  };
}

/** pi has resolved every spelling of the path by the time that it calls these. */
function fileOperations(forward: Forward, tool: string, input: unknown) {
  let permitted: Promise<string> | undefined;
  let loaded: Promise<Loaded> | undefined;
  const permit = (path: string): Promise<string> => (permitted ??= forward({ op: "permit", tool, input, path }));
  const read = async (path: string): Promise<Loaded> => {
    const [imageType, base64 = ""] = (await forward({ op: "read", path: await permit(path) })).split(",");
    return { imageType: imageType || null, content: Buffer.from(base64, "base64") };
  };
  const load = (path: string): Promise<Loaded> => (loaded ??= read(path));
  return {
    readFile: async (path: string): Promise<Buffer> => (await load(path)).content,
    access: async (path: string): Promise<void> => void (await permit(path)),
    detectImageMimeType: async (path: string): Promise<string | null> => (await load(path)).imageType,
    mkdir: async (): Promise<void> => {},
    writeFile: async (path: string, text: string): Promise<void> =>
      void (await forward({ op: "write", path: await permit(path), content: text })),
  };
}

export default function (pi: ExtensionAPI): void {
  const setup = JSON.parse(process.env.EVIE_PI_SETUP ?? "") as Setup;
  const own = new Set<string>();
  const register = (tool: ToolDefinition): void => {
    own.add(tool.name);
    pi.registerTool(tool);
  };

  if (setup.provider) pi.registerProvider("custom", setup.provider);

  for (const create of FILE_TOOLS) {
    const tool = create(process.cwd()) as unknown as ToolDefinition;
    register({
      ...tool,
      execute(id, input, signal, onUpdate, ctx) {
        const operations = fileOperations(channel(ctx, signal), tool.name, input);
        return (create(ctx.cwd, { operations }) as unknown as ToolDefinition).execute(id, input, signal, onUpdate, ctx);
      },
    });
  }

  for (const tool of setup.tools) {
    register({
      ...tool,
      label: tool.name,
      async execute(_id, input, signal, _onUpdate, ctx) {
        const text = await channel(ctx, signal)({ op: "run", tool: tool.name, input });
        return { content: [{ type: "text", text }], details: undefined };
      },
    });
  }

  // Tools of MCP servers and of other extensions. A handler that throws blocks the call.
  pi.on("tool_call", async (event, ctx) => {
    if (own.has(event.toolName)) return;
    await channel(ctx, ctx.signal)({ op: "begin", id: event.toolCallId, tool: event.toolName, input: event.input });
  });
  pi.on("tool_result", async (event, ctx) => {
    if (own.has(event.toolName)) return;
    await channel(ctx, ctx.signal)({ op: "end", id: event.toolCallId });
  });

  // A skill or template comes with what the daemon has to say first, after a NUL.
  pi.on("input", (event) => {
    const [text = "", ...preface] = event.text.split("\0");
    if (!text.startsWith("/") || preface.length === 0) return { action: "continue" };
    pi.sendMessage({ customType: "evie", content: preface.join(""), display: false });
    return { action: "transform", text };
  });

  // On resume some models would otherwise keep the old system prompt beside the new one.
  pi.on("before_agent_start", (event) => ({ systemPrompt: event.systemPrompt }));

  // An idle Evie makes no model call, not even to keep a cache warm.
  pi.on("cache_warming_decision", (_event, ctx) => (ctx.isIdle() ? { action: "stop" } : undefined));
}
