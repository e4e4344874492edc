/** Erasing users and freeing `once` keys, which need the `admin` scope. */

import { type Http, path } from "./http.js";
import type { Filter, OnceKey } from "./types.js";

export class Users {
  readonly #http: Http;

  constructor(http: Http) {
    this.#http = http;
  }

  /** Their threads, batches, files and connections, and these namespaces of the store. */
  async erase(user: string, { namespaces = [] }: { namespaces?: string[][] } = {}): Promise<void> {
    if (!namespaces.every(Array.isArray)) throw new TypeError("Each namespace is a list of segments.");
    const query = { namespace: namespaces.map((each) => JSON.stringify(each)) };
    // Not `delete`: an unknown user is no error, so a 404 means that nothing was erased.
    await this.#http.send({ method: "DELETE", path: path("users", user), query }, () => undefined);
  }
}

export class OnceKeys {
  readonly #http: Http;

  constructor(http: Http) {
    this.#http = http;
  }

  list(query: Filter<"once.list"> = {}): AsyncGenerator<OnceKey, void> {
    return this.#http.pages({ method: "GET", path: path("once"), query }, "keys");
  }

  /** Lets its call run again. */
  free(id: string): Promise<void> {
    // A repeat could free the key once more, after another call has taken it.
    return this.#http.delete({ path: path("once", id), once: true });
  }
}
