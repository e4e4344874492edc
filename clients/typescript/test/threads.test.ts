import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { all, call, connect, yard } from "./setup.js";

test("a thread, whatever its id, keeps messages, state and history", async () => {
  const thread = yard.thread(`a/b?c#d é ${randomUUID()}`);
  await thread.addMessages({ messages: ["Note this."] });
  await thread.execute({ tool_calls: [call("note", { text: "one" })], expected_version: 1 });

  const { id, state } = await thread.updateState({ update: { notes: ["two"] } });
  assert.deepEqual([id, state], [thread.id, { notes: ["one", "two"] }]);
  assert.deepEqual((await thread.get({ version: 2 })).state, { notes: ["one"] });
  assert.deepEqual(
    (await all(thread.history())).map(({ kind }) => kind),
    ["messages", "batch", "state"],
  );
  assert.deepEqual(
    (await thread.prompt({ format: "openai" })).request.messages,
    await all(thread.messages({ format: "openai" })),
  );

  await thread.delete();
  await assert.rejects(thread.get(), { code: "not_found" });
});

test("an id that would address something else is refused", () => {
  assert.throws(() => yard.thread(""), TypeError);
  assert.throws(() => yard.thread("t").files("work").list("../.."), TypeError);
});

test("any text is a user, a thread's id and an idempotency key", async () => {
  for (const user of ["zoë", "田中"]) {
    const own = connect({ user });
    for (const id of ["-", ".", "..", "...", "ünï 名前"]) {
      const [thread, request] = [own.thread(id), { tool_calls: [call("note", { text: id })] }];
      const batch = await thread.execute(request, { idempotencyKey: `鍵 ${id}` });
      assert.equal((await thread.execute(request, { idempotencyKey: `鍵 ${id}` })).id, batch.id);
      assert.deepEqual((await thread.get({ version: 1 })).state, { notes: [id] });
      await thread.files("work").write("a.txt", id);
      const read = await own.tools.call("read_file", { file_path: "a.txt" }, { threadId: id });
      assert.ok(JSON.stringify(read.content).includes(id), JSON.stringify(read));
    }
    await own.thread("..").delete();
    const left = (await all(own.threads())).map(({ id }) => id);
    assert.deepEqual(left.sort(), ["-", ".", "...", "ünï 名前"]);
    assert.ok((await all(yard.callHistory.list({ users: "all", thread: "." }))).some((each) => each.user === user));
  }
});

test("lists are followed over their pages, in one user's space", async () => {
  const own = connect({ user: randomUUID() });
  const ids = Array.from({ length: 105 }, (_, number) => `t${100 + number}`);
  await Promise.all(ids.map((id) => own.thread(id).updateState({ update: {} })));
  assert.deepEqual(
    (await all(own.threads())).map(({ id }) => id),
    ids,
  );
});

test("files pass between the caller and the tools", async () => {
  const thread = yard.thread(randomUUID());
  const files = thread.files("work");
  await files.write("in/raw #1", new Blob([Uint8Array.of(0, 255)]));
  await thread.execute({ tool_calls: [call("write_file", { file_path: "/out.txt", content: "café" })] });

  assert.deepEqual([...new Uint8Array(await (await files.read("in/raw #1")).arrayBuffer())], [0, 255]);
  assert.equal(await (await files.read("/out.txt")).text(), "café");
  await assert.rejects(files.read("in"), /is a folder/);
  await files.delete("out.txt");
  assert.deepEqual(
    (await all(files.list())).map(({ name }) => name),
    ["in"],
  );
});

test("store items are put, found and deleted", async () => {
  const root = randomUUID();
  await yard.store.put({ namespace: [root, "a&b"], key: "tea", value: { text: "green tea" }, ttl: "1h" });
  await yard.store.put({ namespace: [root, "other"], key: "coffee", value: 1 });

  assert.deepEqual((await yard.store.get([root, "a&b"], "tea"))?.value, { text: "green tea" });
  assert.deepEqual(
    (await yard.store.search({ namespace: [root], query: "green" })).items.map(({ key }) => key),
    ["tea"],
  );
  assert.deepEqual(await all(yard.store.namespaces({ prefix: [root], limit: 1 })), [
    [root, "a&b"],
    [root, "other"],
  ]);
  await yard.store.delete([root, "a&b"], "tea");
  assert.equal(await yard.store.get([root, "a&b"], "tea"), undefined);
});

test("tools are searched, with a context in any script", async () => {
  const [found] = await yard.tools.search("notes", { limit: 1, context: { name: "田中" } });
  assert.equal(found?.name, "note");
  assert.match(await yard.tools.export<string>("typescript", { context: { name: "田中" } }), /note\(/);
});
