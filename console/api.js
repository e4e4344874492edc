// The server's routes and shapes, the console's own addresses, and the key that goes with each request.

/**
 * @typedef {Record<string, any>} JsonObject
 * @typedef {{name: string, description: string, input_schema: JsonObject, output_schema?: JsonObject,
 *   effect: string, approval: boolean, tags: string[]}} Tool
 * @typedef {{source: string, path: string, size: number}} FileRef
 * @typedef {{type: "approve" | "edit" | "reject" | "respond", by: string, at: string, args?: JsonObject,
 *   message?: string}} Decision
 * @typedef {{tool_call_id: string, name: string, status: string, started_ms?: number, duration_ms?: number,
 *   args?: JsonObject, expires_at?: string, artifact?: unknown, update?: unknown, repairs?: unknown[],
 *   via?: string, nested?: {name: string, status: string, duration_ms: number}[],
 *   job?: string, progress?: unknown, files?: FileRef[], error?: {code: string, message: string},
 *   decision?: Decision, nested_decisions?: (Decision & {id: string, name: string})[]}} Call
 * @typedef {Call & {batch_id: string, index: number, created_at: string, thread?: string, caller?: string,
 *   user?: string, args_cut?: boolean, content?: string}} RecordedCall
 * @typedef {{id: string, kind: string, index: number, name: string, args: JsonObject, expires_at: string, summary?: string,
 *   message?: string, schema?: JsonObject, thread?: string, agent?: string, source?: string, url?: string,
 *   secret_context?: string[]}} Pending
 * @typedef {{id: string, status: string, created_at: string, calls: Call[], pending?: Pending[], user?: string,
 *   ignored?: {reason: string, decision?: Decision}[], messages?: JsonObject[], changed?: JsonObject,
 *   goto?: string[], thread?: {id: string, version?: number}}} Batch
 * @typedef {{id: string, version: number, state: JsonObject, agent?: string, open_batch?: string, parent?: string,
 *   updated_at: string}} Thread
 * @typedef {{id: string, user?: string}} ThreadRef Two end users can each have a thread of one id.
 * @typedef {Record<string, string | number | undefined>} Query
 */

/** A request that the server refused, or that never reached it. */
export class Problem extends Error {
  /** @param {string} message @param {number} status @param {JsonObject} body */
  constructor(message, status = 0, body = {}) {
    super(message);
    this.status = status;
    this.body = body;
  }
}

/** Sends `unauthorized` when a key is needed, `credentials` when it changes, and `batches` when one was started or decided. */
export const events = new EventTarget();

/** A key that the server would not show every end user's calls to. @type {string | undefined} */
let confinedKey;

/** @returns {{key: string, user: string}} */
export function credentials() {
  return { key: sessionStorage.getItem("toolyard.key") ?? "", user: sessionStorage.getItem("toolyard.user") ?? "" };
}

/** @param {string} key @param {string} user */
export function setCredentials(key, user) {
  sessionStorage.setItem("toolyard.key", key);
  sessionStorage.setItem("toolyard.user", user);
  confinedKey = undefined;
  events.dispatchEvent(new Event("credentials"));
}

/**
 * Parses JSON, keeping an integer past 2^53 as its digits: an approver must see and send the exact id.
 * @param {string} text
 * @returns {any}
 */
export function parse(text) {
  const { rawJSON } = /** @type {{rawJSON?: (digits: string) => unknown}} */ (JSON);
  /** @type {(key: string, value: unknown, context?: {source?: string}) => unknown} */
  const exact = (_, value, context) =>
    rawJSON && context?.source && Number.isInteger(value) && !Number.isSafeInteger(value)
      ? rawJSON(context.source)
      : value;
  return JSON.parse(text, exact);
}

/** Fills a path, escaping each value. @param {TemplateStringsArray} parts @param {string[]} values */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** Adds the parameters that have a value. @param {string} url @param {Query} query */
export function withQuery(url, query) {
  const given = Object.entries(query).flatMap(([name, value]) => (value || value === 0 ? [[name, String(value)]] : []));
  return given.length ? `${url}${url.includes("?") ? "&" : "?"}${new URLSearchParams(given)}` : url;
}

/** A route of a thread. A browser would take the ids `.` and `..` for steps in the path. @param {string} id */
export function threadUrl(id, rest = "") {
  return id === "." || id === ".." ? `/v1/threads/-${rest}?id=${id}` : path`/v1/threads/${id}` + rest;
}

/** Where the console shows a thread. @param {ThreadRef} thread @param {Query} query */
export function threadAddress({ id, user }, query = {}, tab = "") {
  return withQuery(path`#/threads/${id}` + (tab && `/${tab}`), { user, ...query });
}

/** The page's address, as the parts of its path and its parameters. */
export function address() {
  const [, route, search] = /^([^?]*)(.*)$/.exec(location.hash) ?? [];
  const query = Object.fromEntries(new URLSearchParams(search));
  try {
    return { route, parts: route.split("/").slice(1).map(decodeURIComponent), query };
  } catch {
    return { route, parts: [], query };
  }
}

/** Notes what is already on show in the address, for a reload or a colleague. @param {Query} changes */
export function amendAddress(changes) {
  const { route, query } = address();
  const amended = withQuery(route || "#/", { ...query, ...changes });
  if (amended !== location.hash) history.replaceState(null, "", amended);
}

/** The server reads a header as UTF-8, and a browser sends one byte for each character. @param {string} text */
function asHeader(text) {
  return String.fromCharCode(...new TextEncoder().encode(text));
}

/** @param {string} url @param {RequestInit & {user?: string}} [options] `user` is whose space to enter. */
export async function request(url, { user, ...options } = {}) {
  const { key, user: chosenUser } = credentials();
  const headers = new Headers(options.headers);
  if (key) headers.set("Authorization", asHeader(`Bearer ${key}`));
  if (user || chosenUser) headers.set("Toolyard-User", asHeader(user || chosenUser));
  const response = await fetch(url, { ...options, headers, cache: "no-store" }).catch(() => {
    throw new Problem("The server cannot be reached.");
  });
  if (response.ok) return response;
  const body = await response
    .text()
    .then(parse)
    .catch(() => ({}));
  if (response.status === 401) events.dispatchEvent(new Event("unauthorized"));
  throw new Problem(body.detail ?? `The server answered ${response.status}.`, response.status, body);
}

/** @param {string} url @param {Query} query @param {string} [user] */
export async function get(url, query = {}, user) {
  return parse(await (await request(withQuery(url, query), { user })).text());
}

/**
 * Reads for the tenant and all its end users, or else for the caller alone: with a chosen user, or without `approve`.
 * @param {string} url @param {Query} query
 */
export async function getForEveryone(url, query = {}) {
  const { key, user } = credentials();
  if (user) return get(url, query);
  if (key !== confinedKey) {
    try {
      return await get(url, { ...query, users: "all" });
    } catch (error) {
      if (!(error instanceof Problem) || error.status !== 403) throw error;
      confinedKey = key;
    }
  }
  const own = await get(url, query);
  // A token's calls name its subject, but a token may not send `Toolyard-User`.
  for (const item of own.calls ?? own.batches ?? []) delete item.user;
  return own;
}

/**
 * Every page of a list.
 * @param {string} url @param {string} field @param {Query} query @param {typeof getForEveryone} getPage
 * @returns {Promise<any[]>}
 */
export async function getAll(url, field, query = {}, getPage = get) {
  const items = [];
  let cursor;
  do {
    const page = await getPage(url, { ...query, limit: 1000, cursor });
    items.push(...page[field]);
    cursor = page.next_cursor;
  } while (cursor);
  return items;
}

/**
 * Starts or decides a batch. One that failed on `on_error: raise` is still a batch to show.
 * @param {string} url @param {JsonObject} body @param {string} [user]
 * @returns {Promise<Batch>}
 */
export async function postBatch(url, body, user) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  try {
    return parse(await (await request(url, { ...options, user })).text());
  } catch (error) {
    if (!(error instanceof Problem) || error.status !== 424) throw error;
    const { batch_id: id, calls, messages } = error.body;
    return { id, status: "failed", created_at: new Date().toISOString(), calls, messages };
  } finally {
    events.dispatchEvent(new Event("batches"));
  }
}
