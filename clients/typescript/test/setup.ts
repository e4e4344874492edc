/** These tests need the server that tests/acceptance/clients/test_typescript.py starts. */

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { type Batch, type ClientOptions, Toolyard } from "toolyard";

const { TOOLYARD_URL: url, TOOLYARD_API_KEY: apiKey } = process.env;
assert(url, "Run `scripts/test tests/acceptance/clients/test_typescript.py`, which starts the server.");

export const connect = (options: ClientOptions = {}) => new Toolyard({ url, apiKey, ...options });
export const yard = connect();

export const call = (name: string, args = {}) => ({ id: randomUUID(), name, args });
export const contents = (batch: Batch) => batch.messages.map((message) => (message as { content: string }).content);
export const openGate = (key: string) => yard.store.put({ namespace: ["gates"], key, value: true });

/** What has been done to an account, a line for each time that a tool ran. */
export async function runs(account: string): Promise<unknown[]> {
  const { items } = await yard.store.search({ namespace: ["runs", account] });
  return items.map((item) => item.value).sort();
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
}

export type Fault = (response: Response) => Response | Promise<Response>;

/** A client whose requests all reach the server, and whose first answers meet these faults on the way back. */
export function flaky(faults: Fault[], options: ClientOptions = {}) {
  const link = { requests: 0 };
  const spoiled: typeof fetch = async (...request) => {
    const response = await fetch(...request);
    return faults[link.requests++]?.(response) ?? response;
  };
  return { client: connect({ ...options, fetch: spoiled }), link };
}

export const lost: Fault = async (response) => {
  await response.arrayBuffer();
  throw new TypeError("fetch failed");
};
