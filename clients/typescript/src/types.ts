/** Short names for the generated types. */

import type { components, operations } from "./schema.js";

export type Schemas = components["schemas"];

export type Answer = Schemas["Answer"];
export type Batch = Schemas["Batch"];
export type BatchRequest = Schemas["BatchRequest"];
export type BatchStatus = Schemas["BatchStatus"];
export type CallAnswer = Schemas["CallAnswer"];
export type CallReport = Schemas["CallReport"];
export type Connection = Schemas["Connection"];
export type Decision = Schemas["Decision"];
export type Format = Schemas["Format"];
export type Item = Schemas["Item"];
export type Link = Schemas["Link"];
export type OnceKey = Schemas["OnceKey"];
export type Pending = Schemas["Pending"];
export type Problem = Schemas["Problem"];
export type RecordedCall = Schemas["RecordedCall"];
export type Statistics = Schemas["Statistics"];
export type ThreadState = Schemas["Thread"];
export type Tool = Schemas["ToolSpec"];

/** An operation's query, without the paging that the client does itself. */
export type Filter<Name extends keyof operations> = Omit<
  NonNullable<operations[Name]["parameters"]["query"]>,
  "limit" | "cursor"
>;

interface OfCall {
  index: number;
  tool_call_id: string;
  name: string;
}

/** OpenAPI cannot describe the events of a stream, so these are put together here. */
export type BatchEvent =
  | ({ event: "started" } & OfCall)
  | ({ event: "progress"; progress: unknown } & OfCall)
  | ({ event: "result" } & OfCall & CallAnswer)
  | { event: "done"; batch: Batch };

export interface RequestOptions {
  /** Stops waiting. A batch goes on until it is cancelled. */
  signal?: AbortSignal;
}

export interface RunOptions extends RequestOptions {
  /** A fresh one unless given. `false` sends none, so nothing that may have arrived is sent again. */
  idempotencyKey?: string | false;
  /** Without a stored thread, an id that scopes files and limits. */
  threadId?: string;
}

/** Takes the `request` of `prompt`, and gives the provider's response. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- It must fit every SDK's parameters.
export type Model = (request: any) => unknown;

/** Is given an `authorization` for each login that is needed, to show its `url`. The client then waits. */
export type OnAuthorization = (pending: Pending) => unknown;

export interface WaitOptions extends RequestOptions {
  throughApprovals?: boolean;
  onAuthorization?: OnAuthorization;
}

/** How this program itself ends the waits of a batch. */
export interface Answering {
  /** By name, the functions of the tools that have `client: true`. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- The arguments are the author's to annotate.
  clientTools?: Record<string, (args: any) => unknown>;
  /** Is given each `approval` and `input`. It gives a boolean or a decision, or the answer. */
  ask?: (pending: Pending) => unknown;
  onAuthorization?: OnAuthorization;
  /** The server's `auth.secret_context` keys, which are sent again with each reply. */
  secretContext?: string[];
}

export interface LoopOptions extends RequestOptions, Answering {
  format?: Format;
  context?: Record<string, unknown>;
  toolset?: string;
  strict?: boolean;
  /** 100 unless given. */
  maxSteps?: number;
  /** A bound on the conversation that the model is sent, as JSON. */
  maxChars?: number;
}
