import { type Http, path, sleep } from "./http.js";
import type { Batch, BatchStatus, RequestOptions, Schemas } from "./types.js";

/** The ledger of batches, and decisions on the calls that wait for a person. */
export class Batches {
  readonly #http: Http;

  constructor(http: Http) {
    this.#http = http;
  }

  /** Newest first. */
  list(query: { status?: BatchStatus; thread?: string } = {}): AsyncGenerator<Batch, void> {
    return this.#http.pages({ method: "GET", path: path("batches"), query }, "batches");
  }

  get(id: string, { signal }: RequestOptions = {}): Promise<Batch> {
    return this.#http.json({ method: "GET", path: path("batches", id), signal });
  }

  /** Polls until the batch has ended or, unless `throughApprovals`, needs a decision. */
  async wait(id: string, options: RequestOptions & { throughApprovals?: boolean } = {}): Promise<Batch> {
    for (let pause = 0.05; ; pause = Math.min(pause * 1.5, 2)) {
      const batch = await this.get(id, options);
      if (batch.status !== "running" && !(options.throughApprovals && batch.status === "waiting")) return batch;
      await sleep(pause, options.signal);
    }
  }

  /** The last decision gives the finished batch. The first on a call stands, so a repeat changes nothing. */
  decide(id: string, json: Schemas["Decisions"], { signal }: RequestOptions = {}): Promise<Batch> {
    return this.#http.json({ method: "POST", path: path("batches", id, "decisions"), json, signal });
  }

  cancel(id: string): Promise<Batch> {
    return this.#http.json({ method: "POST", path: path("batches", id, "cancel") });
  }
}
