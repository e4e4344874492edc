import { type Http, path } from "./http.js";
import type { Filter, RecordedCall, Statistics } from "./types.js";

/** Each end is a time, a date, or a period before now such as `24h`. */
type InPeriod<Query> = Omit<Query, "since" | "until"> & { since?: string | Date; until?: string | Date };

/** The history of calls. */
export class CallHistory {
  readonly #http: Http;

  constructor(http: Http) {
    this.#http = http;
  }

  /** Newest first. */
  list(query: InPeriod<Filter<"calls.list">> = {}): AsyncGenerator<RecordedCall, void> {
    return this.#http.pages({ method: "GET", path: path("calls"), query }, "calls");
  }

  /** Each tool's calls, errors and durations: of the last day, unless `since` is given. */
  stats(query: InPeriod<Filter<"calls.stats">> = {}): Promise<Statistics> {
    return this.#http.json({ method: "GET", path: path("calls", "stats"), query });
  }
}
