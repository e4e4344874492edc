/** Running a batch, with or without a thread. */

import { Attendant, unlessFailed } from "./attending.js";
import { APIError } from "./errors.js";
import type { Call, Http } from "./http.js";
import type { Answering, Batch, BatchEvent, BatchRequest, Problem, RunOptions } from "./types.js";

/** Not `randomUUID`, which a page served over plain HTTP lacks. */
function freshKey(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function keyed(path: string, json: object, options: RunOptions, headers: Call["headers"] = {}): Call {
  const key = options.idempotencyKey === false ? undefined : (options.idempotencyKey ?? freshKey());
  headers = { ...headers, "Idempotency-Key": key, "Toolyard-Thread": options.threadId };
  return { method: "POST", path, json, headers, once: key === undefined, signal: options.signal };
}

async function* readEvents(http: Http, response: Response, signal?: AbortSignal): AsyncGenerator<[string, unknown]> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  if (!reader) return;
  let [partial, name, data] = ["", "", [] as string[]];
  try {
    for (let chunk; !(chunk = await http.overNetwork(reader.read(), signal)).done;) {
      const lines = chunk.value.split("\n");
      lines[0] = partial + (lines[0] ?? "");
      partial = lines.pop() ?? "";
      for (const line of lines) {
        if (line.startsWith("event:")) name = line.slice("event:".length).trim();
        else if (line.startsWith("data:")) data.push(line.slice("data:".length));
        else if (line.trim() === "" && data.length > 0) {
          yield [name, JSON.parse(data.join("\n"))];
          [name, data] = ["", []];
        }
      }
    }
  } finally {
    await reader.cancel().catch(() => undefined);
  }
}

export class Runner {
  readonly #http: Http;
  readonly #path: string;

  constructor(http: Http, path: string) {
    this.#http = http;
    this.#path = path;
  }

  /** Runs the calls of a model's message or whole response. */
  async execute(request: BatchRequest = {}, options: RunOptions & Answering = {}): Promise<Batch> {
    const attendant = new Attendant(this.#http, { ...options, context: request.context });
    return attendant.attend(await this.#http.json(keyed(this.#path, request, options)));
  }

  /** Like `execute`, but answers as soon as the batch is stored. `batches.wait` gives its end. */
  submit(request: BatchRequest = {}, options: RunOptions = {}): Promise<Batch> {
    return this.#http.json(keyed(this.#path, request, options, { Prefer: "respond-async" }));
  }

  /** Each call's events as they happen, then `done`. A broken stream joins its batch again under its key. */
  async *stream(request: BatchRequest = {}, options: RunOptions = {}): AsyncGenerator<BatchEvent, void> {
    const call = keyed(this.#path, request, options, { Accept: "text/event-stream" });
    const send = this.#http.prepare(call);
    for (let attempt = 0; ; attempt++) {
      try {
        for await (const [event, data] of readEvents(this.#http, await send(), options.signal)) {
          if (event === "error") throw new APIError((data as Problem).status, data as Problem);
          if (event === "done") {
            yield { event, batch: unlessFailed(data as Batch) };
            return;
          }
          if (["started", "progress", "result"].includes(event)) yield { event, ...(data as object) } as BatchEvent;
        }
        throw this.#http.connectionFailed("the stream ended before the batch did");
      } catch (error) {
        await this.#http.pauseOrThrow(call, error, attempt);
      }
    }
  }
}
