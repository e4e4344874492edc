import { Files } from "./files.js";
import { type Http, path } from "./http.js";
import { Runner } from "./runner.js";
import type { Format, Schemas, ThreadState } from "./types.js";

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

  /** Erases its messages, batches and files. */
  delete(): Promise<void> {
    return this.#http.delete({ path: this.#path });
  }

  files(source: string): Files {
    return new Files(this.#http, this.id, source);
  }
}
