// Every tool call goes to the daemon, which judges it and, but for foreign tools, carries it out.
import {
  createEditToolDefinition,
  createReadToolDefinition,
  createWriteToolDefinition,
  type ExtensionAPI,
  type ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import { type Ask, channel, setup } from "./daemon.ts";
import { type Edit, matchExactly } from "./edits.ts";

interface Loaded {
  imageType: string | null;
  content: Buffer;
  remark: string | null;
}

interface FileInput {
  page?: number;
  offset?: number;
  limit?: number;
  edits?: Edit[];
}

interface Schema {
  type?: string;
  description?: string | undefined;
  properties?: Record<string, Schema>;
  items?: Schema;
  additionalProperties?: unknown;
  patternProperties?: unknown;
}

const FILE_TOOLS = [createReadToolDefinition, createWriteToolDefinition, createEditToolDefinition];
/** The daemon's JSON parser stops at 128 levels, and so do some servers. */
const MAX_DEPTH = 64;

function isDeeperThan(levels: number, value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  return levels === 0 || Object.values(value).some((inner) => isDeeperThan(levels - 1, inner));
}

/** A call that ran without one of its arguments would do something else than the model meant. */
function refuseUnknownArguments(tool: string, schema: Schema | undefined, input: object): void {
  if (!schema?.properties || schema.additionalProperties || schema.patternProperties) return;
  const known = Object.keys(schema.properties);
  const unknown = Object.entries(input).filter(([name, value]) => !known.includes(name) && value !== null);
  if (unknown.length === 0) return;
  const names = unknown.map(([name]) => name).join(" or ");
  throw new Error(`Nothing was done: ${tool} has no argument ${names}. It takes ${known.join(", ") || "none"}.`);
}

/** pi has resolved every spelling of the path by the time that it calls these. */
function fileOperations(forward: Ask, tool: string, input: FileInput) {
  let permitted: Promise<string> | undefined;
  let loaded: Promise<Loaded> | undefined;
  let afterWrite = "";
  const permit = (path: string): Promise<string> => (permitted ??= forward({ op: "permit", tool, input, path }));
  const read = async (path: string): Promise<Loaded> => {
    const view = { op: "view", page: Math.max(0, Math.trunc(input.page ?? 1)), is_partial: Boolean(input.limit) || (input.offset ?? 1) > 1 };
    const request = tool === "read" ? view : { op: "read" };
    const { imageType, base64, remark } = JSON.parse(await forward({ ...request, path: await permit(path) }));
    const content = Buffer.from(base64, "base64");
    // pi looks at the edits only once it has read the file.
    if (tool === "edit") matchExactly(input.edits ?? [], content.toString());
    return { imageType, content, remark };
  };
  const load = (path: string): Promise<Loaded> => (loaded ??= read(path));
  return {
    remark: async (): Promise<string | null | undefined> => afterWrite || (await loaded)?.remark,
    readFile: async (path: string): Promise<Buffer> => (await load(path)).content,
    access: async (path: string): Promise<void> => void (await permit(path)),
    detectImageMimeType: async (path: string): Promise<string | null> => (await load(path)).imageType,
    mkdir: async (): Promise<void> => {},
    writeFile: async (path: string, text: string): Promise<void> =>
      void (afterWrite = await forward({ op: "write", path: await permit(path), content: text })),
  };
}

/** pi's words for its file tools take a fifth of a small request. `""` is the tool itself. */
const WORDS: Record<string, Record<string, string>> = {
  read: {
    "": "Read text, a picture, or a PDF, Office or HTML document, in parts if long. A PDF needs only its name.",
    offset: "First line, from 1",
    limit: "Most lines",
    page: "A document's first page",
  },
  write: { "": "Create or overwrite a file, with its folders." },
  edit: {
    "": "Replace text in a file.",
    edits: "Each is matched against the original file; they must not overlap",
    oldText: "Exact, short, and unique in the file",
  },
};

/** An argument that is not in `words` is explained by its name. */
function reworded(schema: Schema, words: Record<string, string>, name?: string): Schema {
  const inner = Object.entries(schema.properties ?? {}).map(([key, value]) => [key, reworded(value, words, key)]);
  return {
    ...schema,
    description: name && words[name],
    ...(schema.properties && { properties: Object.fromEntries(inner) }),
    ...(schema.items && { items: reworded(schema.items, words) }),
  };
}

function inBrief(tool: ToolDefinition): ToolDefinition {
  const words = WORDS[tool.name] ?? {};
  const schema = tool.parameters as Schema;
  // The daemon turns a document into text, or a picture.
  const properties = { ...schema.properties, ...(tool.name === "read" && { page: { type: "number" } }) };
  return { ...tool, description: words[""] ?? tool.description, parameters: reworded({ ...schema, properties }, words) };
}

/** pi registers `tool_search` itself, so its words can only be changed in the request. */
export function withPlainSearch<T extends { name: string; description: string }>(tool: T): T {
  return tool.name === "tool_search" ? { ...tool, description: "Find and load more tools, also those of MCP servers." } : tool;
}

export function forwardTools(pi: ExtensionAPI): void {
  const own = new Set<string>();
  const register = (tool: ToolDefinition): void => {
    own.add(tool.name);
    pi.registerTool(tool);
  };

  for (const create of FILE_TOOLS) {
    const tool = create(process.cwd()) as unknown as ToolDefinition;
    register({
      ...inBrief(tool),
      async execute(id, given, signal, onUpdate, ctx) {
        // A copy, so that the history keeps the call as the model made it.
        const input = structuredClone(given) as FileInput;
        const operations = fileOperations(channel(ctx, signal), tool.name, input);
        const bound = create(ctx.cwd, { operations }) as unknown as ToolDefinition;
        const result = await bound.execute(id, input, signal, onUpdate, ctx);
        const remark = await operations.remark();
        if (remark) result.content.push({ type: "text", text: remark });
        return result;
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

  // pi's own words for these two leave a small model no way on.
  pi.on("message_end", ({ message }) => {
    const block = message.role === "toolResult" ? message.content[0] : undefined;
    if (block?.type !== "text") return;
    if (block.text === "No matching tools found.") block.text += " Tools that you have already are not listed.";
    const deferred = setup.tools.filter(({ exposure }) => exposure === "deferred");
    if (deferred.some(({ name }) => block.text === `Tool ${name} not found`)) block.text += ". Load it with tool_search first.";
  });

  // Such arguments must not stay in the history either.
  const tooDeep = new Set<string>();
  pi.on("message_end", ({ message }) => {
    if (message.role !== "assistant") return;
    tooDeep.clear();
    for (const block of message.content) {
      if (block.type !== "toolCall" || !isDeeperThan(MAX_DEPTH, block.arguments)) continue;
      block.arguments = { error: `nested more than ${MAX_DEPTH} deep` };
      tooDeep.add(block.id);
    }
  });

  // A handler that throws blocks the call. The tools of MCP servers and other extensions run inside pi.
  pi.on("tool_call", async (event, ctx) => {
    if (tooDeep.has(event.toolCallId)) throw new Error(`The arguments are nested more than ${MAX_DEPTH} deep.`);
    // The daemon checks the arguments of its own tools.
    if (setup.tools.some((tool) => tool.name === event.toolName)) return;
    const schema = pi.getAllTools().find((tool) => tool.name === event.toolName)?.parameters as Schema | undefined;
    refuseUnknownArguments(event.toolName, schema, event.input);
    if (own.has(event.toolName)) return;
    await channel(ctx, ctx.signal)({ op: "begin", id: event.toolCallId, tool: event.toolName, input: event.input });
  });
  pi.on("tool_result", async (event, ctx) => {
    if (own.has(event.toolName)) return;
    await channel(ctx, ctx.signal)({ op: "end", id: event.toolCallId });
  });
}
