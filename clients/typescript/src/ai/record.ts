/**
 * Runs calls on a thread at most once, however a retry groups them.
 *
 * Each batch's message carries the marks of its calls. A batch is sent only to the version of the thread whose marks
 * were checked, so of two processes that race, one reads the other's results.
 */

import { type Attendant, unlessFailed } from "../attending.js";
import { APIError } from "../errors.js";
import type { Block } from "../functions/declare.js";
import { ifFound } from "../http.js";
import type { Toolyard } from "../index.js";
import type { Batch, Decision } from "../types.js";

export interface Call {
  id: string;
  name: string;
  args: unknown;
  /** The same each time that the framework runs this call again, and for no other. */
  mark: string;
  isApproved: boolean;
}

/** One message of the model's, and what it answers. */
export interface Turn {
  question: { type: "human"; id: string; content: string };
  context: Record<string, unknown>;
  toolset: string | undefined;
  attendant: Attendant;
}

/** In LangChain's format, which has room for the marks. */
export interface Message {
  id?: string;
  content: string | Block[];
  status?: string;
  response_metadata?: { toolyard_marks?: string[] };
}

const MOST_RACES = 50;
const UNASKED = "This call needs a person's approval, and nobody was asked. Make it again if it is still wanted.";

export async function digest(...parts: unknown[]): Promise<string> {
  const sorted = (_: string, value: unknown) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  const hash = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(JSON.stringify(parts, sorted)));
  return Array.from(new Uint8Array(hash, 0, 16), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Ids may repeat, so a call in a batch that this one did not send must have the arguments that were approved. */
function isIn({ pending = [], calls }: Batch, { id, args }: Call): boolean {
  const given = (args ?? {}) as { name?: unknown; args?: object };
  return pending.some((shown) => {
    // Through `call_tool`, what was shown is the call that it stands for.
    const own = calls[shown.index]?.via ? given.name === shown.name && (given.args ?? {}) : given;
    const isSame = ([key, value]: [string, unknown]) => JSON.stringify(shown.args[key]) === JSON.stringify(value);
    return shown.tool_call_id === id && own && Object.entries(own).every(isSame);
  });
}

/** Those of the model's calls themselves, which the framework asks about before it runs them. */
const ownApprovals = ({ pending = [], calls }: Batch) => pending.filter(({ index }) => calls[index]?.args);

/** Whether an earlier attempt at this same turn sent it. */
function isOfTurn(batch: Batch, calls: Call[]): boolean {
  return batch.calls.some((sent) =>
    calls.some(({ id, name }) => sent.tool_call_id === id && (sent.via ?? sent.name) === name),
  );
}

/** What this process knows of one thread. It reads the transcript only when that is not enough. */
export class ThreadRecord {
  #version: number | undefined;
  /** The marks of calls, and the ids of messages. */
  #seen = new Set<string | undefined>();
  #last: Promise<unknown> = Promise.resolve();

  constructor(
    readonly yard: Toolyard,
    readonly id: string,
  ) {}

  async hasRun({ mark }: Call): Promise<boolean> {
    if (this.#version !== undefined && !this.#seen.has(mark)) return false;
    return (await new ThreadRecord(this.yard, this.id).#read()).has(mark);
  }

  /** The results by mark. One batch waits for another, as it would on the server. */
  run(turn: Turn, calls: Call[]): Promise<Map<string, Message>> {
    const results = this.#last.then(() => this.#run(turn, calls));
    this.#last = results.catch(() => undefined);
    return results;
  }

  async #read(): Promise<Map<string, Message>> {
    const [thread, messages, results] = [this.yard.thread(this.id), [] as Message[], new Map<string, Message>()];
    // The version first: if the thread changes in between, the batch is refused.
    const state = await ifFound(thread.get());
    if (state) for await (const message of thread.messages()) messages.push(message as Message);
    messages.forEach((message, at) => {
      message.response_metadata?.toolyard_marks?.forEach((mark, place) => {
        const result = messages[at + 1 + place];
        if (result) results.set(mark, result);
      });
    });
    [this.#version, this.#seen] = [state?.version ?? 0, new Set([...results.keys(), ...messages.map(({ id }) => id)])];
    return results;
  }

  async #run(turn: Turn, calls: Call[]): Promise<Map<string, Message>> {
    for (let races = 0, movesOn = false; ; races++) {
      const isEnough = this.#version !== undefined && !calls.some(({ mark }) => this.#seen.has(mark));
      const results = isEnough ? new Map<string, Message>() : await this.#read();
      const fresh = calls.filter(({ mark }) => !results.has(mark));
      if (fresh.length === 0) return results;
      try {
        const batch = unlessFailed(await this.#settle(await this.#send(turn, fresh, movesOn), turn, calls));
        fresh.forEach(({ mark }, at) => results.set(mark, batch.messages[at] as Message));
        for (const seen of [turn.question.id, ...results.keys()]) this.#seen.add(seen);
        this.#version = batch.thread?.version;
        return results;
      } catch (error) {
        if (!(error instanceof APIError) || races === MOST_RACES) throw error;
        const earlier = ["approval_pending", "idempotency_mismatch"].includes(error.code) && error.problem.batch_id;
        // An earlier attempt's batch, which may hold some of these calls.
        if (!earlier && error.code !== "version_mismatch") throw error;
        const batch = earlier ? await this.yard.batches.wait(earlier) : undefined;
        movesOn = batch !== undefined && !isOfTurn(batch, calls);
        const held = calls.filter((call) => batch && isIn(batch, call));
        if (batch && !movesOn) await this.#settle(batch, turn, held).catch(unlessItOnlyFailed);
      }
    }
  }

  async #send({ question, context, toolset }: Turn, calls: Call[], movesOn: boolean): Promise<Batch> {
    const [marks, expected_version] = [calls.map(({ mark }) => mark), this.#version];
    this.#version = undefined;
    const tool_calls = calls.map(({ id, name, args }) => ({ id, name, args }));
    const message = { type: "ai", content: "", tool_calls, response_metadata: { toolyard_marks: marks } };
    // The server counts turns, and routes, by the user's messages.
    const messages = this.#seen.has(question.id) ? [message] : [question, message];
    const idempotencyKey = await digest([...marks].sort(), expected_version);
    const on_pending = movesOn ? ("reject" as const) : undefined;
    const request = { messages, format: "langchain" as const, context, toolset, expected_version, on_pending };
    return this.yard.thread(this.id).execute(request, { idempotencyKey });
  }

  async #settle(batch: Batch, { attendant }: Turn, calls: Call[]): Promise<Batch> {
    while (batch.status === "waiting" || batch.status === "running") {
      // The framework has already asked the person about these.
      const decisions = ownApprovals(batch).map(({ id, index, tool_call_id, name: own }): Decision => {
        const name = batch.calls[index]?.via ?? own;
        const isApproved = calls.some((call) => call.isApproved && call.id === tool_call_id && call.name === name);
        return isApproved ? { id, type: "approve" } : { id, type: "reject", message: UNASKED };
      });
      batch = await (decisions.length > 0
        ? this.yard.batches.decide(batch.id, { decisions, context: attendant.secrets })
        : attendant.attend(batch, (now) => ownApprovals(now).length > 0));
    }
    return batch;
  }
}

function unlessItOnlyFailed(error: unknown): void {
  if (!(error instanceof APIError && error.code === "tool_failed")) throw error;
}
