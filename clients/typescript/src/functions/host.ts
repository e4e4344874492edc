/** Runs calls as their frames arrive, whatever carries them. */

import type { Item } from "../types.js";
import type { Adopted, Body } from "./adopt.js";
import { kindOf, Result, type Runtime, ToolError } from "./declare.js";
import { type Asked, type Id, type Reply, toLine } from "./frames.js";

type Write = (line: string) => void;

/** It is told of each exception that a function did not mean, and may add to its error. */
export type Explain = (name: string, error: unknown) => object;

const logStack: Explain = (name, error) => {
  console.error(`The tool \`${name}\` threw an exception.`, error);
  return {};
};

/** The function may have acted before it asked, so the server's errors are no proof of anything. */
const fromServer = new WeakSet();

export function failure(error: unknown): object {
  if (kindOf(error) === "error") {
    const { message, code, type, retryable } = error as ToolError;
    return { message, code, type, retryable, ...(fromServer.has(error as object) ? {} : { applied: false }) };
  }
  // Some libraries throw plain objects.
  const thrown = (
    typeof error === "object" ? (error ?? {}) : { message: typeof error === "string" ? error : undefined }
  ) as Partial<Error>;
  const { name = "Error", message = "It threw." } = thrown;
  return { type: name, message: `${name}: ${message}` };
}

class Call {
  readonly #open = new Map<number, (reply: Reply) => void>();
  readonly #stop = new AbortController();
  #requests = 0;
  #hasEnded = false;

  constructor(
    readonly send: (frame: object) => void,
    readonly isDurable: boolean,
  ) {}

  /** Ends only for a durable call that is cancelled, whose own promises are left as they are. */
  get stopped(): Promise<object> {
    return new Promise((resolve) => {
      if (!this.isDurable) return;
      this.#stop.signal.addEventListener("abort", () => {
        resolve({ error: { code: "cancelled", message: "The call has ended." } });
      });
    });
  }

  get isCancelled(): boolean {
    return this.#stop.signal.aborted;
  }

  runtime(asked: Asked): Runtime {
    const store = <T>(action: string, body: object) => this.#ask<T>({ store: { [action]: body } });
    return {
      state: asked.state ?? {},
      context: asked.context,
      callId: asked.call_id,
      threadId: asked.thread_id,
      signal: this.#stop.signal,
      store: {
        get: (namespace, key) => store("get", { namespace, key }),
        put: (namespace, key, value, options) => store("put", { namespace, key, value, ...options }),
        delete: (namespace, key) => store("delete", { namespace, key }),
        search: async (namespace, options) =>
          (await store<{ items: Item[] }>("search", { namespace, ...options })).items,
      },
      messages: (options = {}) => this.#ask({ messages: options }),
      call: (name, args = {}) => this.#ask({ call: { name, args } }),
      ask: (question) => this.#ask({ wait: { ask: typeof question === "string" ? { message: question } : question } }),
      callback: async <T>(options = {}) => {
        const { url, id } = await this.#ask<{ url: string; id: string }>({ wait: { callback: options } });
        return { url, result: whenAwaited(() => this.#ask<T>({ wait: { posted: id } })) };
      },
      sleep: async (milliseconds) => {
        await this.#ask({ wait: { sleep: milliseconds } });
      },
      emit: (progress) => {
        if (!this.#hasEnded) this.send({ progress: progress ?? null });
      },
      result: (fields) => new Result(fields),
    };
  }

  tellVersion(version: string): void {
    void this.#ask({ version });
  }

  answer(reply: Reply): void {
    this.#open.get(reply.number)?.(reply);
    this.#open.delete(reply.number);
  }

  cancel(): void {
    this.#stop.abort();
    this.end();
  }

  end(): void {
    this.#hasEnded = true;
    // It has stopped to wait, and will start again. An error here could be caught, and taken for a refusal.
    if (this.isDurable) this.#open.clear();
    const error = { code: "cancelled", type: "Cancelled", message: "The call has ended.", retryable: false };
    for (const number of this.#open.keys()) this.answer({ number, error });
  }

  #ask<T>(request: object): Promise<T> {
    const number = ++this.#requests;
    const answer = new Promise<T>((resolve, reject) => {
      this.#open.set(number, ({ value, error }) => {
        if (!error) resolve(value as T);
        else {
          const thrown = Object.assign(new ToolError(error.message, error), { code: error.code });
          fromServer.add(thrown);
          reject(thrown);
        }
      });
      if (this.#hasEnded) this.end();
      else this.send({ request: { number, ...request } });
    });
    // One that nobody awaits must not end the program.
    answer.catch(() => undefined);
    return answer;
  }
}

export class Host {
  readonly #calls = new Map<Id, Call>();

  constructor(
    readonly tools: Map<string, Adopted>,
    readonly stubs = new Map<string, Body>(),
    readonly explain = logStack,
  ) {}

  /** It never rejects: whatever happens is written as the call's last frame. */
  async run(id: Id, asked: Asked, write: Write): Promise<void> {
    const call = new Call((frame) => {
      write(toLine(id, frame));
    }, asked.durable ?? false);
    this.#calls.set(id, call);
    const last = await Promise.race([this.#outcome(call, asked), call.stopped]);
    this.#calls.delete(id);
    try {
      call.send(last);
    } catch (error) {
      const message = `The function ran, but its result cannot be sent: ${(error as Error).message}`;
      call.send({ error: { code: "invalid_output", message } });
    }
    call.end();
  }

  /** Whether that call runs here. */
  reply(id: Id, reply: Reply): boolean {
    this.#calls.get(id)?.answer(reply);
    return this.#calls.has(id);
  }

  cancel(id: Id): void {
    this.#calls.get(id)?.cancel();
  }

  close(): void {
    for (const call of this.#calls.values()) call.cancel();
  }

  async #outcome(call: Call, asked: Asked): Promise<object> {
    const body = asked.stub ? this.stubs.get(asked.tool) : this.tools.get(asked.tool)?.body;
    if (!body) {
      const message = `The function \`${asked.tool}\` is not served here any more.`;
      return { error: { code: "unavailable", message, applied: false } };
    }
    if (call.isDurable) call.tellVersion(this.tools.get(asked.tool)?.version ?? "");
    try {
      const value = await body(asked.args, call.runtime(asked));
      if (kindOf(value) === "result") return { answer: (value as Result).fields };
      // JSON would leave the key out for these, and the server would wait for an answer.
      return { result: ["undefined", "function", "symbol"].includes(typeof value) ? null : value };
    } catch (error) {
      const isNews = kindOf(error) !== "error" && !call.isCancelled;
      return { error: { ...failure(error), ...(isNews ? this.explain(asked.tool, error) : {}) } };
    }
  }
}

/** A function that has a waiting request is soon stopped, so this one is not made while it has other work to do. */
function whenAwaited<T>(start: () => Promise<T>): Promise<T> {
  let started: Promise<T> | undefined;
  const promise = () => (started ??= start());
  return {
    then: (...handlers) => promise().then(...handlers),
    catch: (handler) => promise().catch(handler),
    finally: (handler) => promise().finally(handler),
    [Symbol.toStringTag]: "Promise",
  };
}
