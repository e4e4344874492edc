import { type Http, ifFound, path } from "./http.js";
import type { Item, Schemas } from "./types.js";

function address(namespace: string[], key: string) {
  return { path: path("store", "items"), query: { namespace: JSON.stringify(namespace), key } };
}

/** The long-term store. */
export class Store {
  readonly #http: Http;

  constructor(http: Http) {
    this.#http = http;
  }

  get(namespace: string[], key: string): Promise<Item | undefined> {
    return ifFound(this.#http.json({ method: "GET", ...address(namespace, key) }));
  }

  put(json: Schemas["PutItem"]): Promise<Item> {
    return this.#http.json({ method: "PUT", path: path("store", "items"), json });
  }

  delete(namespace: string[], key: string): Promise<void> {
    return this.#http.delete(address(namespace, key));
  }

  /** One page of the best matches. */
  search(json: Schemas["Search"] = {}): Promise<Schemas["Found"]> {
    return this.#http.json({ method: "POST", path: path("store", "search"), json });
  }

  namespaces(json: Omit<Schemas["NamespaceQuery"], "cursor"> = {}): AsyncGenerator<string[], void> {
    return this.#http.pages({ method: "POST", path: path("store", "namespaces"), json }, "namespaces");
  }
}
