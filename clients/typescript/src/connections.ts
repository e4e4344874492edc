import { type Http, path } from "./http.js";
import type { Connection, Filter, Link, Schemas } from "./types.js";

/** Users' OAuth logins to sources. A client that acts as an end user may leave out `user`, except to revoke. */
export class Connections {
  readonly #http: Http;

  constructor(http: Http) {
    this.#http = http;
  }

  list(query: Filter<"connections.list"> = {}): AsyncGenerator<Connection, void> {
    return this.#http.pages({ method: "GET", path: path("connections"), query }, "connections");
  }

  /** A link by which the user logs in, ahead of need. */
  start(json: Schemas["LinkRequest"]): Promise<Link> {
    return this.#http.json({ method: "POST", path: path("connections"), json });
  }

  /** `code` came to the source's `return_url`, and `user` is whoever is signed in in that browser. */
  confirm(json: Schemas["Confirmation"]): Promise<Connection> {
    // A code is good once, so a repeat would report a login that worked as unknown.
    return this.#http.json({ method: "POST", path: path("connections", "confirm"), json, once: true });
  }

  revoke({ source, user }: Pick<Connection, "source" | "user">): Promise<void> {
    return this.#http.delete({ path: path("connections", source, user) });
  }
}
