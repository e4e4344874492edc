import { ApprovalRequired } from "./errors.js";
import { type Http, path } from "./http.js";
import { keyed } from "./runner.js";
import type { Batch, CallAnswer, Format, RunOptions, Tool } from "./types.js";

interface Selection {
  toolset?: string;
  tag?: string;
}

/** Tool definitions, and single calls. */
export class Tools {
  readonly #http: Http;

  constructor(http: Http) {
    this.#http = http;
  }

  list(selection: Selection = {}): AsyncGenerator<Tool, void> {
    return this.#http.pages({ method: "GET", path: path("tools"), query: { ...selection } }, "tools");
  }

  /** The value that this provider's SDK takes as its tools. `T` is the SDK's type for it. */
  async export<T = unknown>(format: Format, selection: Selection & { strict?: boolean } = {}): Promise<T> {
    const call = { method: "GET", path: path("tools"), query: { format, ...selection } };
    const page = await this.#http.json<{ tools: T; next_cursor?: string }>(call);
    if (page.next_cursor) throw new RangeError("There are more tools than one request to a model holds.");
    return page.tools;
  }

  get(name: string): Promise<Tool> {
    return this.#http.json({ method: "GET", path: path("tools", name) });
  }

  async call(name: string, args: object = {}, options: RunOptions & { context?: object } = {}): Promise<CallAnswer> {
    const headers = { "Toolyard-Context": options.context && JSON.stringify(options.context) };
    const answer = await this.#http.json<CallAnswer | Batch>(keyed(path("tools", name), args, options, headers));
    if ("content" in answer) return answer;
    throw new ApprovalRequired(answer);
  }

  /** Defines a tool of the tenant's own. It needs the `admin` scope. */
  put(name: string, definition: object): Promise<Tool> {
    return this.#http.json({ method: "PUT", path: path("tools", name), json: definition });
  }

  delete(name: string): Promise<void> {
    return this.#http.delete({ path: path("tools", name) });
  }
}
