// A thread as a Restate virtual object. Only the write is journaled, since the reads are safe to repeat.

import * as restate from "@restatedev/restate-sdk";

// The SDK needs this, and Node has it only from version 22.
Promise.withResolvers ??= () => {
  const parts = {};
  parts.promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }));
  return parts;
};

const add = ({ a, b }) => String(a + b);

async function execute(ctx, batch) {
  const changed = {};
  const tools = {
    add,
    add_as_write: (args) => ctx.run("add_as_write", () => add(args)),
    count: async ({ by }) => {
      changed.count = ((await ctx.get("count")) ?? 0) + by;
      ctx.set("count", changed.count);
      return "Counted.";
    },
  };
  const messages = [];
  for (const { id, name, args } of batch.tool_calls) {
    messages.push({ tool_call_id: id, content: await tools[name](args), status: "success" });
  }
  return { messages, changed };
}

const port = Number(process.argv[process.argv.indexOf("--port") + 1]);
await restate.serve({ services: [restate.object({ name: "threads", handlers: { execute } })], port });
console.log("ready to serve");
