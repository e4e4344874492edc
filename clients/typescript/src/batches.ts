import { type Http, path, sleep } from "./http.js";
import { Logins } from "./logins.js";
import type { Batch, Filter, RequestOptions, Schemas, WaitOptions } from "./types.js";

/** Less than most proxies let a request stay silent. */
const LONGEST_POLL = "25s";
const SHORTEST_POLL_SECONDS = 0.05;

const waitsOf = ({ pending = [] }: Batch) => pending.map(({ id }) => id).join(",");

/** The batch, once it has ended or waits for something else than it did. */
export async function news(http: Http, seen: Batch, signal?: AbortSignal): Promise<Batch> {
  // A running batch may come to wait for just what it still has pending.
  const query = { wait: LONGEST_POLL, pending: seen.status === "running" ? "" : waitsOf(seen) };
  for (;;) {
    const batch = await http.json<Batch>({ method: "GET", path: path("batches", seen.id), query, signal });
    if (batch.status !== seen.status || waitsOf(batch) !== waitsOf(seen)) return batch;
    await sleep(SHORTEST_POLL_SECONDS, signal);
  }
}

/** The ledger of batches, and replies to the calls that wait. */
export class Batches {
  readonly #http: Http;

  constructor(http: Http) {
    this.#http = http;
  }

  /** Newest first. `users: "all"` adds those of the tenant's end users, and needs `approve`. */
  list(query: Filter<"batches.list"> = {}): AsyncGenerator<Batch, void> {
    return this.#http.pages({ method: "GET", path: path("batches"), query }, "batches");
  }

  get(id: string, { signal }: RequestOptions = {}): Promise<Batch> {
    return this.#http.json({ method: "GET", path: path("batches", id), signal });
  }

  /**
   * Until the batch has ended or, unless `throughApprovals`, waits for something.
   * It waits through a login only with `onAuthorization`, since nobody else would show the link.
   */
  async wait(id: string, options: WaitOptions = {}): Promise<Batch> {
    const logins = new Logins(options.onAuthorization);
    let batch = await this.get(id, options);
    while (batch.status === "running" || batch.status === "waiting") {
      await logins.showNew(batch);
      const isPatient = options.throughApprovals ? !logins.areUnseen(batch) : logins.areAwaited(batch);
      if (batch.status === "waiting" && !isPatient) break;
      batch = await news(this.#http, batch, options.signal);
    }
    return batch;
  }

  /** The last decision gives the finished batch. The first on a call stands, so a repeat changes nothing. */
  decide(id: string, json: Schemas["Decisions"], { signal }: RequestOptions = {}): Promise<Batch> {
    return this.#http.json({ method: "POST", path: path("batches", id, "decisions"), json, signal });
  }

  /** Gives the results of client tools, and the answers to questions. The first for each stands. */
  answer(id: string, json: Schemas["Answers"], { signal }: RequestOptions = {}): Promise<Batch> {
    return this.#http.json({ method: "POST", path: path("batches", id, "answers"), json, signal });
  }

  cancel(id: string): Promise<Batch> {
    return this.#http.json({ method: "POST", path: path("batches", id, "cancel") });
  }
}
