import { OnceKeys, Users } from "./admin.js";
import { Batches } from "./batches.js";
import { CallHistory } from "./call-history.js";
import { Connections } from "./connections.js";
import { type ClientOptions, Http, path } from "./http.js";
import { Runner } from "./runner.js";
import { Store } from "./store.js";
import { Thread } from "./thread.js";
import { Tools } from "./tools.js";
import type { Filter, ThreadState } from "./types.js";

export * from "./errors.js";
export type * from "./types.js";
export { DefinitionError, Result, tool, ToolError } from "./functions/declare.js";
export type {
  Block,
  Declared,
  Question,
  ResultFields,
  Runtime,
  StandardSchema,
  ToolOptions,
} from "./functions/declare.js";
export type { ToolList } from "./functions/adopt.js";
export { handler, type Handler } from "./functions/handler.js";
export type { Files } from "./files.js";
export type { components, operations, paths } from "./schema.js";
export type { Batches, CallHistory, ClientOptions, Connections, OnceKeys, Store, Thread, Tools, Users };

export class Toolyard extends Runner {
  readonly tools: Tools;
  readonly batches: Batches;
  readonly store: Store;
  readonly callHistory: CallHistory;
  readonly connections: Connections;
  readonly once: OnceKeys;
  readonly users: Users;
  readonly #http: Http;

  constructor(options: ClientOptions = {}) {
    const http = new Http(options);
    super(http, path("execute"));
    this.#http = http;
    this.tools = new Tools(http);
    this.batches = new Batches(http);
    this.store = new Store(http);
    this.callHistory = new CallHistory(http);
    this.connections = new Connections(http);
    this.once = new OnceKeys(http);
    this.users = new Users(http);
  }

  thread(id: string): Thread {
    return new Thread(this.#http, id);
  }

  /** In the order of their ids, or with `order: "updated"` newest first. */
  threads(query: Filter<"threads.list"> = {}): AsyncGenerator<ThreadState, void> {
    return this.#http.pages({ method: "GET", path: path("threads"), query }, "threads");
  }
}
