import { ApprovalRequired } from "./errors.js";
import { type Http, path } from "./http.js";
import { keyed } from "./runner.js";
import type { Batch, CallAnswer, Format, RunOptions, Tool } from "./types.js";

interface Selection {
  toolset?: string;
  tag?: string;
  /** With `thread`, what computed definitions see. */
  context?: object;
  thread?: string;
}

type Export = Format | "typescript";

/** A header is ASCII, so the JSON escapes all else. */
function contextHeader(context?: object) {
  const escaped = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return { "Toolyard-Context": context && JSON.stringify(context).replace(/[^ -~]/g, escaped) };
}

/** Tool definitions, and single calls. */
export class Tools {
  readonly #http: Http;

  constructor(http: Http) {
    this.#http = http;
  }

  list({ context, ...query }: Selection = {}): AsyncGenerator<Tool, void> {
    return this.#http.pages({ method: "GET", path: path("tools"), query, headers: contextHeader(context) }, "tools");
  }

  /** The best matches first: as `list` gives them, or with a `format` as `export` does. */
  async search<T = Tool[]>(
    query: string,
    options: Omit<Selection, "tag"> & { limit?: number; format?: Export; strict?: boolean } = {},
  ): Promise<T> {
    const call = { method: "POST", path: path("tool-search"), json: { query, ...options } };
    return (await this.#http.json<{ tools: T }>(call)).tools;
  }

  /** The value that this provider's SDK takes as its tools. `T` is the SDK's type for it. */
  async export<T = unknown>(
    format: Export,
    { context, ...selection }: Selection & { strict?: boolean } = {},
  ): Promise<T> {
    const call = {
      method: "GET",
      path: path("tools"),
      query: { format, ...selection },
      headers: contextHeader(context),
    };
    const page = await this.#http.json<{ tools: T; next_cursor?: string }>(call);
    if (page.next_cursor) throw new RangeError("There are more tools than one request to a model holds.");
    return page.tools;
  }

  get(name: string): Promise<Tool> {
    return this.#http.json({ method: "GET", path: path("tools", name) });
  }

  async call(name: string, args: object = {}, options: RunOptions & { context?: object } = {}): Promise<CallAnswer> {
    const headers = contextHeader(options.context);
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
