import { Attendant } from "./attending.js";
import { ToolyardError } from "./errors.js";
import { Files } from "./files.js";
import { type Http, ifFound, path } from "./http.js";
import { Runner } from "./runner.js";
import type { Batch, Format, LoopOptions, Model, Schemas, ThreadState } from "./types.js";

/** A stored conversation. Making this handle sends nothing, and the first write creates the thread. */
export class Thread extends Runner {
  readonly #http: Http;
  readonly #path: string;

  constructor(
    http: Http,
    readonly id: string,
  ) {
    super(http, path("threads", id, "execute"));
    this.#http = http;
    this.#path = path("threads", id);
  }

  get(query: { version?: number } = {}): Promise<ThreadState> {
    return this.#http.json({ method: "GET", path: this.#path, query });
  }

  updateState(json: Schemas["StatePatch"]): Promise<ThreadState> {
    return this.#http.json({ method: "PATCH", path: `${this.#path}/state`, json, once: true });
  }

  /** Oldest first: as they were received, or converted to `format`. */
  messages(query: { format?: Format } = {}): AsyncGenerator<unknown, void> {
    return this.#http.pages({ method: "GET", path: `${this.#path}/messages`, query }, "messages");
  }

  /** Appends, replaces by id, or removes. A string is a message from the user. */
  addMessages(json: Schemas["MessagesPost"]): Promise<ThreadState> {
    return this.#http.json({ method: "POST", path: `${this.#path}/messages`, json, once: true });
  }

  history(): AsyncGenerator<Schemas["HistoryEntry"], void> {
    return this.#http.pages({ method: "GET", path: `${this.#path}/history` }, "history");
  }

  /** The speaking agent's prompt, tools and conversation, as arguments for a provider's SDK. */
  prompt(json: Schemas["PromptRequest"] = {}): Promise<Schemas["Prompt"]> {
    return this.#http.json({ method: "POST", path: `${this.#path}/prompt`, json });
  }

  /** Whether a call would wait for a person. Nothing runs. */
  preview(json: Schemas["PreviewRequest"]): Promise<Schemas["Preview"]> {
    return this.#http.json({ method: "POST", path: `${this.#path}/preview`, json });
  }

  /**
   * Takes turns between `model` and the tools, until the model has answered or a call waits.
   * `model` takes the `request` of `prompt`, and gives the provider's response. It is also the subagents' model, all
   * of which run at once. The result is the last batch, or the one that waits, which may be a subagent's. After ending
   * its waits, run again.
   */
  run(model: Model, options: LoopOptions = {}): Promise<Batch> {
    return this.#loop(model, options, Thread.attendant(this, model, options));
  }

  /** @internal For an adapter, whose framework has the loop of the lead agent. */
  static attendant(of: Thread, model: Model | undefined, options: LoopOptions, isPatient = false): Attendant {
    const runSubagent =
      model &&
      ((id: string, attendant: Attendant) => ifFound(new Thread(of.#http, id).#loop(model, options, attendant)));
    return new Attendant(of.#http, { ...options, runSubagent, isPatient });
  }

  async #loop(model: Model, options: LoopOptions, attendant: Attendant): Promise<Batch> {
    const { maxSteps = 100, maxChars: max_chars, signal, strict, format, context, toolset } = options;
    let batch = await this.#lastBatch(attendant);
    for (let step = 0; !batch || batch.next === "model"; step++) {
      if (step === maxSteps) {
        throw new ToolyardError(
          `The model still calls tools after ${maxSteps} steps. Run again, or raise \`maxSteps\`.`,
        );
      }
      signal?.throwIfAborted();
      const message = await model((await this.prompt({ format, context, toolset, strict, max_chars })).request);
      if (message == null) throw new TypeError("The model's function returned nothing. It must return the response.");
      batch = await attendant.attend(await this.execute({ format, context, toolset, message }, { signal }));
    }
    return batch;
  }

  /** The batch that is open, or that nothing has come after. */
  async #lastBatch(attendant: Attendant): Promise<Batch | undefined> {
    const state = await ifFound(this.get());
    if (!state) return undefined;
    if (state.open_batch) return attendant.attend(await attendant.batches.get(state.open_batch));
    if (state.last_batch) return ifFound(attendant.batches.get(state.last_batch));
    // A thread that an earlier release wrote does not say.
    const query = { thread: this.id, limit: 1 };
    const { batches } = await this.#http.json<{ batches: Batch[] }>({ method: "GET", path: path("batches"), query });
    return batches.find((batch) => batch.thread?.version === state.version);
  }

  /** Erases its messages, batches, jobs, subagents and files. */
  delete(): Promise<void> {
    return this.#http.delete({ path: this.#path });
  }

  files(source: string): Files {
    return new Files(this.#http, this.id, source);
  }
}
