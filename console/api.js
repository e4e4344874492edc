// The server's routes and shapes, and the key that goes with each request.

/**
 * @typedef {Record<string, any>} JsonObject
 * @typedef {{name: string, description: string, input_schema: JsonObject, output_schema?: JsonObject,
 *   effect: string, approval: boolean, tags: string[]}} Tool
 * @typedef {{source: string, path: string, size: number}} FileRef
 * @typedef {{tool_call_id: string, name: string, status: string, started_ms?: number, duration_ms?: number,
 *   args?: JsonObject, expires_at?: string, artifact?: unknown, update?: unknown, repairs?: unknown[],
 *   via?: string, nested?: {name: string, status: string, duration_ms: number}[],
 *   job?: string, progress?: unknown, files?: FileRef[], error?: {code: string, message: string}}} Call
 * @typedef {{id: string, kind: string, index: number, name: string, args: JsonObject, expires_at: string, summary?: string,
 *   message?: string, schema?: JsonObject, thread?: string, agent?: string}} Pending
 * @typedef {{id: string, status: string, created_at: string, calls: Call[], pending?: Pending[], ignored?: {reason: string}[],
 *   messages?: JsonObject[], changed?: JsonObject,
 *   goto?: string[], thread?: {id: string, version?: number}}} Batch
 * @typedef {{id: string, version: number, state: JsonObject, agent?: string, open_batch?: string, parent?: string,
 *   updated_at: string}} Thread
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

/** Sends `unauthorized` when a key is needed, and `batches` when one was started or decided. */
export const events = new EventTarget();

/** @returns {{key: string, user: string}} */
export function credentials() {
  return { key: sessionStorage.getItem("toolyard.key") ?? "", user: sessionStorage.getItem("toolyard.user") ?? "" };
}

/** @param {string} key @param {string} user */
export function setCredentials(key, user) {
  sessionStorage.setItem("toolyard.key", key);
  sessionStorage.setItem("toolyard.user", user);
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

/** @param {string} url @param {RequestInit} [options] */
export async function request(url, options = {}) {
  const { key, user } = credentials();
  const headers = new Headers(options.headers);
  if (key) headers.set("Authorization", `Bearer ${key}`);
  if (user) headers.set("Toolyard-User", user);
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

/** @param {string} url @param {Record<string, string | number | undefined>} query */
export async function get(url, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]));
  const response = await request(given.length ? `${url}?${new URLSearchParams(given)}` : url);
  return parse(await response.text());
}

/**
 * Every page of a list.
 * @param {string} url @param {string} field @param {Record<string, string>} query
 * @returns {Promise<any[]>}
 */
export async function getAll(url, field, query = {}) {
  const items = [];
  let cursor;
  do {
    const page = await get(url, { ...query, limit: 1000, cursor });
    items.push(...page[field]);
    cursor = page.next_cursor;
  } while (cursor);
  return items;
}

/**
 * Starts or decides a batch. One that failed on `on_error: raise` is still a batch to show.
 * @param {string} url @param {JsonObject} body
 * @returns {Promise<Batch>}
 */
export async function postBatch(url, body) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  try {
    return parse(await (await request(url, options)).text());
  } catch (error) {
    if (!(error instanceof Problem) || error.status !== 424) throw error;
    const { batch_id: id, calls, messages } = error.body;
    return { id, status: "failed", created_at: new Date().toISOString(), calls, messages };
  } finally {
    events.dispatchEvent(new Event("batches"));
  }
}
