/** One request, with the retries that are safe for it. */

import { APIError, ConnectionFailed, ToolyardError } from "./errors.js";
import type { Problem, RequestOptions } from "./types.js";

export interface ClientOptions {
  /** `http://127.0.0.1:8080` unless given. */
  url?: string;
  /** A key or a JWT. */
  apiKey?: string;
  /** For a key: the end user whose threads and batches are meant. */
  user?: string;
  /** 4 unless given. */
  retries?: number;
  fetch?: typeof fetch;
}

export interface Call extends RequestOptions {
  method: string;
  path: string;
  query?: Record<string, string | number | boolean | Date | string[] | null | undefined>;
  json?: object;
  body?: BodyInit;
  headers?: Record<string, string | undefined>;
  /** Arriving twice would have another effect than arriving once. */
  once?: boolean;
}

const PASSING_STATUSES = [408, 429, 502, 503, 504];
const NEVER_SENT = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];
const LONGEST_PAUSE_SECONDS = 60;
const DOTTED_THREAD = /^\/v1\/threads\/(\.\.?)(\/.*)?$/;

export function path(...segments: string[]): string {
  // `fetch` resolves dots however they are escaped, so they would address something else.
  const isThreadId = (at: number) => at === 1 && segments[0] === "threads";
  const bad = segments.find((segment, at) => segment === "" || ([".", ".."].includes(segment) && !isThreadId(at)));
  if (bad !== undefined) throw new TypeError(`"${bad}" cannot be an id or a name.`);
  return `/v1/${segments.map(encodeURIComponent).join("/")}`;
}

function urlOf(base: string, { path, query }: Call): URL {
  // For the same reason, the thread ids `.` and `..` go in the query.
  const [, id, rest = ""] = DOTTED_THREAD.exec(path) ?? [];
  const url = new URL(base + (id ? `/v1/threads/-${rest}?id=${id}` : path));
  for (const [name, values] of Object.entries(query ?? {})) {
    for (const value of [values ?? []].flat()) {
      url.searchParams.append(name, value instanceof Date ? value.toISOString() : String(value));
    }
  }
  return url;
}

export function sleep(seconds: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => {
      clearTimeout(timer);
      reject(signal?.reason as Error);
    };
    const timer = setTimeout(() => {
      signal?.removeEventListener("abort", abort);
      resolve();
    }, seconds * 1000);
    signal?.addEventListener("abort", abort, { once: true });
  });
}

function parse(text: string): object | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === "object" && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}

function mayRepeat(call: Call, error: ToolyardError): boolean {
  if (error instanceof APIError) {
    const turnedAway = error.code === "rate_limited" || error.code === "overloaded";
    return turnedAway || (!call.once && PASSING_STATUSES.includes(error.status));
  }
  const code = (error.cause as { cause?: { code?: string } } | undefined)?.cause?.code;
  return !call.once || NEVER_SENT.includes(code ?? "");
}

export class Http {
  readonly #options: ClientOptions;
  readonly #url: string;

  constructor(options: ClientOptions) {
    this.#options = options;
    this.#url = (options.url ?? "http://127.0.0.1:8080").replace(/\/+$/, "");
    if (!/^https?:\/\//.test(this.#url)) throw new TypeError(`"${this.#url}" must start with http:// or https://.`);
  }

  connectionFailed(cause: unknown): ConnectionFailed {
    return new ConnectionFailed(cause, this.#url.replace(/\/\/[^/]*@/, "//"));
  }

  /** Tells the network's failures from the caller's own abort. */
  async overNetwork<T>(work: Promise<T>, signal?: AbortSignal): Promise<T> {
    try {
      return await work;
    } catch (cause) {
      signal?.throwIfAborted();
      throw this.connectionFailed(cause);
    }
  }

  /** Gives a function that makes one attempt. Every attempt sends the same bytes. */
  prepare(call: Call): () => Promise<Response> {
    const { apiKey, user, fetch: send = fetch } = this.#options;
    const url = urlOf(this.#url, call);
    const headers = new Headers();
    const wanted = {
      Authorization: apiKey && `Bearer ${apiKey}`,
      "Toolyard-User": user,
      "Content-Type": call.json && "application/json",
      ...call.headers,
    };
    for (const [name, value] of Object.entries(wanted)) {
      // A header's characters are its bytes, and the server reads them as UTF-8.
      if (value === undefined || (name === "Authorization" && !value)) continue;
      headers.set(name, Array.from(new TextEncoder().encode(value), (byte) => String.fromCharCode(byte)).join(""));
    }
    const init = { method: call.method, headers, body: call.body ?? JSON.stringify(call.json), signal: call.signal };

    return async () => {
      const response = await this.overNetwork(send(url, init), call.signal);
      if (response.ok) return response;
      const text = await this.overNetwork(response.text(), call.signal);
      const problem: Partial<Problem> = parse(text) ?? { detail: text.slice(0, 500) };
      throw new APIError(response.status, problem, Number(response.headers.get("Retry-After")) || 0);
    };
  }

  async pauseOrThrow(call: Call, error: unknown, attempt: number): Promise<void> {
    if (!(error instanceof ToolyardError)) throw error;
    const asked = error instanceof APIError ? error.retryAfterSeconds : 0;
    if (attempt >= (this.#options.retries ?? 4) || asked > LONGEST_PAUSE_SECONDS || !mayRepeat(call, error)) {
      error.idempotencyKey = call.headers?.["Idempotency-Key"];
      throw error;
    }
    await sleep(asked + Math.min(0.25 * 2 ** attempt, 8) * (0.5 + Math.random() / 2), call.signal);
  }

  /** `read` is part of each attempt, since a body can break off too. */
  async send<T>(call: Call, read: (response: Response) => T | Promise<T>): Promise<T> {
    const send = this.prepare(call);
    for (let attempt = 0; ; attempt++) {
      try {
        return await read(await send());
      } catch (error) {
        await this.pauseOrThrow(call, error, attempt);
      }
    }
  }

  json<T>(call: Call): Promise<T> {
    return this.send(call, async (response) => {
      const body = parse(await this.overNetwork(response.text(), call.signal));
      if (!body) throw new APIError(response.status, { detail: `${response.url} did not answer with JSON.` });
      return body as T;
    });
  }

  /** What is not there counts as deleted, since a retry may follow an attempt that worked. */
  async delete(call: Omit<Call, "method">): Promise<void> {
    await ifFound(this.send({ ...call, method: "DELETE" }, () => undefined));
  }

  async *pages<T>(call: Call, key: string): AsyncGenerator<T, void> {
    for (let cursor: string | undefined; ;) {
      const where = call.json ? { json: { ...call.json, cursor } } : { query: { ...call.query, cursor } };
      const page = await this.json<Record<string, T[]> & { next_cursor?: string }>({ ...call, ...where });
      yield* page[key] ?? [];
      if (!(cursor = page.next_cursor)) return;
    }
  }
}

export async function ifFound<T>(request: Promise<T>): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (error instanceof APIError && error.code === "not_found") return undefined;
    throw error;
  }
}
