/** The server's tools in the Vercel AI SDK: `generateText({tools: await tools(yard)})`. */

import { jsonSchema, type ModelMessage, type ToolSet } from "ai";
import { ConnectionFailed } from "../errors.js";
import type { Block } from "../functions/declare.js";
import { sleep } from "../http.js";
import type { Toolyard } from "../index.js";
import { Recent } from "../recent.js";
import { Thread } from "../thread.js";
import type { Answering, Format, Model, Tool } from "../types.js";
import { type Place, placeOf } from "./history.js";
import { type Call, digest, type Message, ThreadRecord, type Turn } from "./record.js";

/** A wait that arises while a call runs, and that these give no way to end, is left to someone else. */
export interface AdapterOptions extends Answering {
  /** Where state is kept. Give one to go on with a conversation in another process. */
  thread?: string;
  /** Trusted data for the tools. */
  context?: Record<string, unknown>;
  toolset?: string;
  /** Runs the subagents, as `thread.run` would. */
  subagentModel?: Model;
  subagentFormat?: Format;
}

interface Execution {
  toolCallId: string;
  messages: ModelMessage[];
  abortSignal?: AbortSignal;
}

interface Gathering {
  calls: Promise<Call>[];
  results: Promise<Map<string, Message>>;
}

/** The SDK starts a step's calls together, but hooks may come between. */
const GATHERING_SECONDS = 0.01;

const SHORTEST_RANDOM_ID = 16;

/** The SDK names neither runs nor conversations. This is kept for each client, since tools are made for each request. */
class Memory {
  readonly records = new Recent<ThreadRecord>(1000);
  readonly #threadsOfCalls = new Recent<string>(100_000);
  readonly #names = new WeakMap<object, string>();
  readonly threadsOfInputs = new WeakMap<object, string>();

  /** The same for as long as the program keeps that message, or list of them. */
  nameOf(message: object): string {
    const name = this.#names.get(message) ?? crypto.randomUUID();
    this.#names.set(message, name);
    return name;
  }

  /** Results name their thread, but a chat's UI messages lose that. Then only a random id is safe to go by. */
  threadOf({ toolCallId, messages }: Execution, { thread: named, callIds, decision }: Place): string {
    const remembered = callIds.map((id) => this.#threadsOfCalls.get(id)).filter(Boolean);
    const thread = named ?? remembered.at(-1) ?? `run-${decision?.approvalId ?? this.nameOf(messages)}`;
    if (toolCallId.length >= SHORTEST_RANDOM_ID) this.#threadsOfCalls.set(toolCallId, thread);
    return thread;
  }
}

const memories = new WeakMap<Toolyard, Memory>();

function outputOf({ content, status }: Message): string | Block[] {
  if (status !== "error") return content;
  throw new Error(typeof content === "string" ? content : JSON.stringify(content));
}

/** A batch goes on without its caller, as always. */
function unlessAborted<T>(work: Promise<T>, signal?: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => {
      reject(signal?.reason as Error);
    };
    signal?.addEventListener("abort", abort);
    void work.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}

function forModel(output: string | Block[], thread?: string) {
  const named = thread ? { providerOptions: { toolyard: { thread } } } : {};
  if (typeof output === "string") return { type: "text" as const, value: output, ...named };
  const parts = output.map((block) =>
    block.type === "text"
      ? block
      : { type: "file" as const, data: { type: "data" as const, data: block.base64 }, mediaType: block.mime_type },
  );
  return { type: "content" as const, value: parts.map((part) => ({ ...part, ...named })) };
}

/** A call that needs approval becomes a `tool-approval-request`. */
export async function tools(yard: Toolyard, options: AdapterOptions = {}): Promise<ToolSet> {
  const { context = {}, toolset, subagentModel, subagentFormat: format } = options;
  const [memory, gatherings] = [memories.get(yard) ?? new Memory(), new Map<string, Gathering>()];
  memories.set(yard, memory);

  function locate(name: string, args: unknown, execution: Execution) {
    const [id, place] = [execution.toolCallId, placeOf(execution.toolCallId, execution.messages)];
    const thread = options.thread ?? memory.threadOf(execution, place);
    if (!options.thread && typeof args === "object" && args) memory.threadsOfInputs.set(args, thread);
    const record = memory.records.get(thread) ?? new ThreadRecord(yard, thread);
    memory.records.set(thread, record);
    const isApproved = place.decision?.approved ?? false;
    const call = digest(place.trail, id, name, args).then((mark) => ({ id, name, args, mark, isApproved }));
    return { place, record, call };
  }

  async function runWhenGathered(record: ThreadRecord, place: Place, calls: Promise<Call>[], close: () => void) {
    await sleep(GATHERING_SECONDS);
    close();
    const [id, content] = [`user-${memory.nameOf(place.asked)}`, place.question || "(no text)"];
    const attendant = Thread.attendant(yard.thread(record.id), subagentModel, { ...options, format }, true);
    const turn: Turn = { question: { type: "human", id, content }, context, toolset, attendant };
    return record.run(turn, await Promise.all(calls));
  }

  async function execute(name: string, args: unknown, execution: Execution): Promise<string | Block[]> {
    execution.abortSignal?.throwIfAborted();
    const { place, record, call } = locate(name, args, execution);
    const key = JSON.stringify([record.id, memory.nameOf(place.asked), place.trail.length]);
    const calls = gatherings.get(key)?.calls ?? [];
    const results = gatherings.get(key)?.results ?? runWhenGathered(record, place, calls, () => gatherings.delete(key));
    gatherings.set(key, { calls, results });
    calls.push(call);
    try {
      return outputOf((await unlessAborted(results, execution.abortSignal)).get((await call).mark) as Message);
    } catch (error) {
      // Its batch may wait for a day. The next run is to move on from that, as another process would.
      if (execution.abortSignal?.aborted) memory.records.set(record.id, new ThreadRecord(yard, record.id));
      // The SDK gives every error to the model, which would otherwise just call again.
      if (!(error instanceof ConnectionFailed)) throw error;
      throw new Error("It is not known whether this call took effect. Check before you repeat it.", { cause: error });
    }
  }

  /** Asked beforehand, so that nothing waits on the server for as long as the run is paused. */
  async function needsApproval(name: string, args: unknown, execution: Execution): Promise<boolean> {
    const { place, record, call } = locate(name, args, execution);
    if (place.decision || args?.constructor !== Object) return place.decision !== undefined;
    const { needs_approval } = await yard
      .thread(record.id)
      .preview({ name, args: args as Record<string, unknown>, context });
    return needs_approval && !(await record.hasRun(await call));
  }

  const adapt = ({ name, description, input_schema, approval }: Tool): ToolSet[string] => ({
    description,
    inputSchema: jsonSchema(input_schema),
    // The option that replaces it is on the call, where a set of tools cannot reach.
    // eslint-disable-next-line @typescript-eslint/no-deprecated
    needsApproval: approval && ((args: unknown, execution: Execution) => needsApproval(name, args, execution)),
    execute: (args: unknown, execution: Execution) => execute(name, args, execution),
    toModelOutput: ({ input, output }: { input: object; output: string | Block[] }) =>
      forModel(output, memory.threadsOfInputs.get(input)),
  });

  const adapted: [string, ToolSet[string]][] = [];
  for await (const tool of yard.tools.list({ toolset, context: options.context, thread: options.thread })) {
    if (!tool.deferred) adapted.push([tool.name, adapt(tool)]);
  }
  return Object.fromEntries(adapted);
}
