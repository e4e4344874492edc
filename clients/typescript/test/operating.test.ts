import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { all, call, connect, contents, yard } from "./setup.js";

test("the history of calls is filtered and summed up", async () => {
  const [own, since] = [connect({ user: randomUUID() }), new Date(Date.now() - 60_000)];
  await own.execute({ tool_calls: [call("add", { a: 1, b: 2 }), call("fail")] });
  const failed = await all(own.callHistory.list({ status: "error", since }));
  assert.deepEqual(
    failed.map(({ name }) => name),
    ["fail"],
  );
  assert.deepEqual(await all(own.callHistory.list({ until: since })), []);
  const { tools } = await own.callHistory.stats({ since: "1h", step: "10m" });
  assert.deepEqual(tools.find(({ name }) => name === "fail")?.codes, { tool_error: 1 });
});

test("threads are found by prefix, newest first", async () => {
  const own = connect({ user: randomUUID() });
  for (const id of ["a1", "b1", "a2"]) {
    await own.thread(id).updateState({ update: {} });
    await new Promise((resolve) => setTimeout(resolve, 5));
  }
  const found = await all(own.threads({ order: "updated", prefix: "a" }));
  assert.equal(found.map(({ id }) => id).join(), "a2,a1");
});

test("an approver finds a user's call, and a bad edit leaves it waiting", async () => {
  const user = randomUUID();
  const own = connect({ user });
  const { id } = await own.execute({ tool_calls: [call("refund", { account: user, amount: 1 })] });
  const waiting = await all(yard.batches.list({ status: "waiting", users: "all" }));
  assert.equal(waiting.find((batch) => batch.id === id)?.user, user);

  const edit = (amount: unknown) =>
    own.batches.decide(id, {
      decisions: [{ index: 0, type: "edit", args: { account: user, amount } }],
      check_edits: true,
    });
  await assert.rejects(edit("lots"), { status: 422 });
  assert.match(String(contents(await edit(2))), /^Refunded 2\.\n\[A person edited/);
});

test("a user is erased with the namespaces that are named", async () => {
  const user = `田中/${randomUUID()}`;
  await connect({ user }).thread("t").updateState({ update: {} });
  for (const last of ["a", "b", "kept"]) await yard.store.put({ namespace: [user, last], key: "k", value: last });
  await yard.users.erase(user, { namespaces: ["a", "b"].map((last) => [user, last]) });
  assert.deepEqual(await all(connect({ user }).threads()), []);
  const { items } = await yard.store.search({ namespace: [user] });
  assert.equal(items.map(({ value }) => value).join(), "kept");
});

test("a freed once key lets its call run again", async () => {
  const name = `pay_${randomUUID().slice(0, 8)}`;
  await yard.tools.put(name, { description: "Pay.", effect: "write", once: { key: "k", for: "1h" }, content: "Paid." });
  await yard.tools.call(name);
  const [key] = await all(yard.once.list({ tool: name }));
  assert.equal(key?.state, "done");
  await yard.once.free(key.id);
  assert.deepEqual(await all(yard.once.list({ tool: name })), []);
  await yard.tools.delete(name);
});
