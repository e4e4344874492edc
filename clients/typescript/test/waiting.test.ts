import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { all, call, contents, yard } from "./setup.js";

test("execute runs client tools, and gives the batch that still waits", async () => {
  const tool_calls = [call("locate"), call("confirm")];
  const waiting = await yard.execute({ tool_calls }, { clientTools: { locate: () => Promise.resolve("Bern") } });
  const [question] = waiting.pending ?? [];
  assert.equal(question?.message, "Sure?");
  const done = await yard.batches.answer(waiting.id, { answers: [{ id: question.id, result: "Yes." }] });
  assert.deepEqual(contents(done), ["Bern", "Yes."]);
});

test("a client tool that throws, or whose result does not fit, fails alone", async () => {
  const results = [() => "Bern", () => 7, () => assert.fail("No signal.")];
  const clientTools = { locate: () => results.shift()?.() };
  const done = await yard.execute({ tool_calls: results.map(() => call("locate")) }, { clientTools });
  assert.match(contents(done).join("\n"), /^Bern\n.*result was refused.*No signal\./s);
});

test("run answers client tools and asks a person", async () => {
  const thread = yard.thread(randomUUID());
  await thread.addMessages({ messages: ["Go."] });
  const turns = [[call("locate"), call("confirm")], []];
  const model = () => ({ type: "ai", content: "Fine.", tool_calls: turns.shift() });
  const done = await thread.run(model, { clientTools: { locate: () => "Bern" }, ask: () => "Yes." });
  const said = (await all(thread.messages())).map((message) => (message as { content: string }).content);
  assert.deepEqual([done.next, said], ["end", ["Go.", "Fine.", "Bern", "Yes.", "Fine."]]);
});
