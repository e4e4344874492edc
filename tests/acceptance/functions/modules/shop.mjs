// The same tools as shop.py.

import { setTimeout } from "node:timers/promises";
import { Result, tool, ToolError } from "toolyard";
import * as v from "valibot";
import { z } from "zod";

const runs = new Map();
const count = (key) => runs.set(key, (runs.get(key) ?? 0) + 1).get(key);
const keyed = z.object({ key: z.string() });
const read = { effect: "read", description: "A tool." };
const write = { description: "A tool." };

export const add = tool({
  ...read,
  input: z.strictObject({ a: z.number().int(), b: z.number().int().default(10) }),
  run({ a, b }) {
    process.stdout.write(`adding ${a} ${b}`);
    return a + b;
  },
});

export const echo = tool({ ...read, input: v.object({ text: v.string() }), run: async ({ text }) => text });

export const echoId = tool({
  ...read,
  name: "echo_id",
  input: { type: "object", properties: { id: { type: "integer" } } },
  run: ({ id }) => ({ id }),
});

export const runs_of = tool({ ...read, input: keyed, run: ({ key }) => runs.get(key) ?? 0 });

export const refund = tool({
  ...write,
  input: keyed,
  approval: true,
  run: ({ key }, rt) =>
    rt.result({ content: "Refunded.", artifact: { run: count(key) }, update: { refunds: [key] }, goto: "survey" }),
});

export const fail = tool({
  ...write,
  input: keyed.extend({ how: z.string() }),
  once: { key: "{{ args.key }}" },
  retry: { attempts: 3, backoff: "1ms" },
  run({ key, how }) {
    count(key);
    throw how === "knowingly"
      ? new ToolError("Not today.", { type: "Closed", retryable: true })
      : new TypeError("no such till");
  },
});

export const look = tool({
  ...read,
  async run(_, rt) {
    rt.emit({ step: 1 });
    const messages = [(await rt.messages()).length, (await rt.messages({ last: 1 })).length];
    return { state: rt.state, context: rt.context, ids: [rt.callId, rt.threadId], messages };
  },
});

export const relay = tool({
  ...write,
  input: z.object({ name: z.string() }),
  uses: ["double", "store"],
  async run({ name }, { call, store }) {
    try {
      await store.put(["relayed"], "last", await Promise.all([1, 2, 3].map((n) => call(name, { n }))));
    } catch (error) {
      return error.code;
    }
    const found = await store.search(["relayed"]);
    return [(await store.get(["relayed"], "last")).value, found.length, await store.delete(["relayed"], "last")];
  },
});

export const pass_on = tool({
  ...write,
  input: keyed,
  uses: ["broken"],
  once: { key: "{{ args.key }}" },
  run: ({ key }, rt) => count(key) && rt.call("broken"),
});

const waiting = [];
export const meet = tool({
  ...read,
  run: () => new Promise((resolve) => waiting.push(resolve) === 40 && waiting.splice(0).forEach((go) => go("met"))),
});

export const whoami = tool({
  ...read,
  input: z.object({ user: z.string() }),
  inject: { user: "{{ context.user }}" },
  run: ({ user }) => user,
});

export const dawdle = tool({
  ...read,
  input: keyed,
  timeout: "300ms",
  run: ({ key }, { signal }) => setTimeout(60_000, key, { signal }),
});

const base64 = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
export const picture = tool({
  ...read,
  run: () => new Result({ blocks: [{ type: "image", base64, mime_type: "image/png" }] }),
});

export const unsendable = tool({
  ...write,
  run() {
    const circle = {};
    return Object.assign(circle, { circle });
  },
});

export const repeat = tool({ ...read, input: z.object({ times: z.number() }), run: ({ times }) => "x".repeat(times) });

export const tally = tool({ ...write, input: keyed, run: ({ key }) => count(key) });

export const interview = tool({
  ...write,
  input: keyed,
  durable: true,
  uses: ["tally", "refund"],
  async run({ key }, rt) {
    const first = await rt.call("tally", { key });
    let said = await rt.ask({ message: "Why?", schema: { type: "string" } });
    await rt.call("refund", { key }).catch((error) => (said += ` ${error.code}`));
    return [first, said, Object.keys(rt.context).sort()];
  },
});

export const refund_both = tool({
  ...write,
  input: keyed,
  durable: true,
  uses: ["refund"],
  run: async ({ key }, rt) => (await Promise.all(["a", "b"].map((part) => rt.call("refund", { key: key + part })))).length,
});

export const render = tool({
  ...write,
  durable: true,
  uses: ["tally"],
  input: keyed,
  async run({ key }, rt) {
    const { result } = await rt.callback();
    await setTimeout(300);
    await rt.call("tally", { key });
    return await result;
  },
});
