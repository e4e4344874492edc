/** Declaring a function as a tool. */

import type { Item } from "../types.js";

export type JsonSchema = Record<string, unknown>;

/** The part of Standard Schema that zod, valibot and arktype have in common. */
export interface StandardSchema<Output = unknown> {
  readonly "~standard": {
    readonly vendor: string;
    readonly validate: (value: unknown) => unknown;
    readonly types?: { readonly output: Output } | undefined;
  };
}

/** A JSON Schema says nothing to the compiler, so those arguments are the author's to annotate. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type Args<Input> = Input extends StandardSchema<infer Output> ? Output : any;

/** A tool's options, as in the config. */
export interface ToolOptions {
  effect?: "read" | "idempotent" | "write";
  approval?: boolean | { when?: string; summary?: string; expires?: string | number };
  durable?: boolean;
  expires?: string | number;
  background?: boolean | { after: string | number };
  once?: { key: string; for?: string | number };
  require?: { that: string; else: string }[];
  inject?: Record<string, unknown>;
  uses?: string[];
  timeout?: string | number;
  retry?: { attempts?: number; backoff?: string | number };
  fallback?: string[];
  on_error?: string | object;
  rate_limit?: object;
  throttle?: object;
  max_concurrency?: number;
  max_calls_per_thread?: number;
  max_calls_per_turn?: number;
  concurrent?: boolean;
  content?: unknown;
  artifact?: unknown;
  update?: Record<string, unknown>;
  goto?: string | string[];
  output_schema?: JsonSchema;
  max_result_chars?: number;
  return_direct?: boolean;
  hidden?: boolean;
  examples?: object[];
  tags?: string[];
  metadata?: Record<string, unknown>;
  provider_opts?: Record<string, object>;
}

export type Block = { type: "text"; text: string } | { type: "image"; base64: string; mime_type: string };

export interface ResultFields {
  content?: unknown;
  artifact?: unknown;
  update?: Record<string, unknown>;
  goto?: string | string[];
  blocks?: Block[];
}

export interface RuntimeStore {
  get(namespace: string[], key: string): Promise<Item | null>;
  /** Writing needs `uses: ["store"]`. */
  put(namespace: string[], key: string, value: unknown, options?: { ttl?: string | number }): Promise<Item>;
  delete(namespace: string[], key: string): Promise<boolean>;
  search(namespace: string[], options?: { query?: string; filter?: object; limit?: number }): Promise<Item[]>;
}

export interface Question {
  message: string;
  schema?: JsonSchema;
  /** Your name for it. */
  key?: string;
  /** A duration, or milliseconds. */
  expires?: string | number;
}

export interface Runtime {
  /** The public channels, as they were before the batch. To change one, return a `Result`. */
  readonly state: Readonly<Record<string, unknown>>;
  readonly context: Readonly<Record<string, unknown>>;
  readonly callId: string;
  readonly threadId: string | null;
  /** Fires when the call has timed out or been cancelled. */
  readonly signal: AbortSignal;
  readonly store: RuntimeStore;
  /** The conversation, ending with the message that made this call. */
  messages(options?: { last?: number; format?: string }): Promise<unknown[]>;
  /** The raw result of a tool that this one `uses`. A failure throws a `ToolError`. */
  call<T = unknown>(name: string, args?: object): Promise<T>;
  /** A person's answer, which fits `schema`. The tool must be `durable`. */
  ask<T = unknown>(question: string | Question): Promise<T>;
  /** A secret URL for an outside job, and what that posts to it. The tool must be `durable`. */
  callback<T = unknown>(options?: { expires?: string | number }): Promise<{ url: string; result: Promise<T> }>;
  /** In a `durable` tool, a long one holds nothing and outlasts a restart. */
  sleep(milliseconds: number): Promise<void>;
  emit(progress: unknown): void;
  result(fields: ResultFields): Result;
}

export interface Declared<Input = unknown, Output = unknown> extends ToolOptions {
  /** Unless given, its name in the module or the record that holds it. */
  name?: string;
  description: string;
  /** A Standard Schema or a JSON Schema. Without one, the tool takes no arguments. */
  input?: Input;
  run(args: Args<Input>, rt: Runtime): Output;
}

// A module may have another copy of this package than its host has, so `instanceof` would not do.
const KIND = Symbol.for("toolyard.kind");

export function kindOf(value: unknown): unknown {
  return typeof value === "object" && value !== null ? (value as Record<symbol, unknown>)[KIND] : undefined;
}

function branded<T extends object>(value: T, kind: string): T {
  return Object.defineProperty(value, KIND, { value: kind });
}

/** An answer with more than content: data for the caller, state writes, a hand-off, or images. */
export class Result {
  constructor(readonly fields: ResultFields) {
    branded(this, "result");
  }
}

/**
 * Tells the model why the call failed, and tells Toolyard that nothing happened.
 * A failed `rt.call` throws one too, with that call's `code`. It vouches for nothing.
 */
export class ToolError extends Error {
  override name = "ToolError";
  code = "tool_error";
  readonly type: string;
  readonly retryable: boolean;

  constructor(message: string, { type = "ToolError", retryable = false }: { type?: string; retryable?: boolean } = {}) {
    super(message);
    [this.type, this.retryable] = [type, retryable];
    branded(this, "error");
  }
}

/** A function cannot be a tool as it is written. */
export class DefinitionError extends TypeError {
  override name = "DefinitionError";
}

export function tool<Input extends StandardSchema | JsonSchema = JsonSchema, Output = unknown>(
  declared: Declared<Input, Output>,
): Declared<Input, Output> {
  return branded({ ...declared }, "tool");
}
