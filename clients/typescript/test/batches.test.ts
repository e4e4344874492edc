import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { APIError, ApprovalRequired, Toolyard } from "toolyard";
import { all, call, connect, contents, flaky, openGate, runs, yard } from "./setup.js";

test("a provider's message is answered in its own format", async () => {
  const tool_calls = [{ id: "c", type: "function", function: { name: "add", arguments: '{"a":2,"b":3}' } }];
  const batch = await yard.execute({ message: { role: "assistant", content: null, tool_calls } });
  assert.deepEqual(batch.messages, [{ role: "tool", tool_call_id: "c", content: "5" }]);
});

test("a failed call is a result, and a failed request throws with its code", async () => {
  const batch = await yard.execute({ tool_calls: [call("fail")] });
  assert.equal(batch.calls[0]?.error?.code, "tool_error");
  await assert.rejects(connect({ apiKey: "wrong" }).execute(), { name: "APIError", status: 401, code: "unauthorized" });
  assert.throws(() => new Toolyard({ url: "127.0.0.1:1" }), /must start with http/);
});

test("a raised tool error carries the whole batch, streamed or not", async () => {
  const request = { tool_calls: [call("add", { a: 1, b: 1 }), call("fail")], on_error: "raise" };
  for (const run of [() => yard.execute(request), () => all(yard.stream(request))]) {
    await assert.rejects(run, (error) => {
      assert(error instanceof APIError);
      assert.equal(error.message, "424 tool_failed: `fail` failed: Out of stock.");
      return error.problem.calls?.length === 2;
    });
  }
});

test("events arrive while the call is still running", async () => {
  const [gate, seen] = [randomUUID(), [] as unknown[]];
  for await (const event of yard.stream({ tool_calls: [call("hold", { gate })] })) {
    if (event.event === "started") seen.push(event.name);
    if (event.event === "result") seen.push(event.content);
    if (event.event === "done") seen.push(event.batch.status);
    if (event.event === "progress") {
      seen.push(event.progress);
      await openGate(gate);
    }
  }
  assert.deepEqual(seen, ["hold", { waiting_for: gate }, "Released.", "completed"]);
});

test("events are read even when the bytes come one at a time", async () => {
  const { client } = flaky([
    async (response) => {
      const bytes = new Uint8Array(await response.arrayBuffer());
      const start = (stream: ReadableStreamDefaultController) => {
        for (const byte of bytes) stream.enqueue(Uint8Array.of(byte));
        stream.close();
      };
      return new Response(new ReadableStream({ start }));
    },
  ]);
  const text = "é😀\u2028\n\ndata: x";
  const events = await all(client.stream({ tool_calls: [call("echo", { text })] }));
  assert.equal(events.find((event) => event.event === "result")?.content, text);
});

test("a submitted batch is waited for, and an abort stops only the waiting", async () => {
  const gate = randomUUID();
  const { id } = await yard.submit({ tool_calls: [call("hold", { gate })] });
  await assert.rejects(yard.batches.wait(id, { signal: AbortSignal.timeout(100) }), { name: "TimeoutError" });
  await openGate(gate);
  assert.deepEqual(contents(await yard.batches.wait(id)), ["Released."]);
});

test("a submitted batch can be cancelled", async () => {
  const { id } = await yard.submit({ tool_calls: [call("hold", { gate: "never" })] });
  assert.equal((await yard.batches.cancel(id)).status, "cancelled");
});

test("a waiting batch is listed and finished by a decision", async () => {
  const account = randomUUID();
  const { id } = await yard.execute({
    tool_calls: [call("charge", { account }), call("refund", { account, amount: 9 })],
  });
  assert((await all(yard.batches.list({ status: "waiting" }))).some((batch) => batch.id === id));

  const elsewhere = yard.batches.wait(id, { throughApprovals: true });
  await yard.batches.decide(id, { decisions: [{ index: 1, type: "approve" }] });
  assert.deepEqual(contents(await elsewhere), ["Charged.", "Refunded 9."]);
  assert.deepEqual(await runs(account), ["charge", "refund 9"]);
});

test("one tool is called with context and a thread in any script", async () => {
  const { content } = await yard.tools.call("look", {}, { context: { city: "東京" }, threadId: "räum" });
  const { context, thread } = JSON.parse(content as string) as Record<string, unknown>;
  assert.deepEqual([context, thread], [{ city: "東京" }, "räum"]);
  await assert.rejects(yard.tools.call("refund", { account: "a", amount: 1 }), ApprovalRequired);
});

test("tools are listed, exported, defined and deleted", async () => {
  assert.deepEqual(
    (await all(yard.tools.list({ toolset: "maths" }))).map((tool) => tool.name),
    ["add"],
  );
  assert.equal((await yard.tools.export<{ name: string }[]>("anthropic", { toolset: "maths" }))[0]?.name, "add");

  await yard.tools.put("greet", { description: "Say hello.", content: "Hello." });
  assert.equal((await yard.tools.get("greet")).description, "Say hello.");
  await yard.tools.delete("greet");
  await assert.rejects(yard.tools.get("greet"), { code: "not_found" });
});
