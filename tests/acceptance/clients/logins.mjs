// Runs one step of test_logins.py. Each link is printed, for the test to log in by, and then the result.

import { Toolyard } from "toolyard";
import { tools } from "toolyard/ai";

const [url, step, id] = process.argv.slice(2);
const yard = new Toolyard({ url });
const print = (value) => console.log(JSON.stringify(value));
const onAuthorization = ({ url }) => print({ link: url });
const context = { user_id: "zoë" };
const tool_calls = ["whoami", "book"].map((name) => ({ id: name, name, args: {} }));
const contents = ({ messages }) => messages.map(({ content }) => content);

async function adapted(options) {
  const { whoami, book } = await tools(yard, { context, ...options });
  const messages = [{ role: "user", content: "Who am I?" }];
  return Promise.all([whoami, book].map((tool, at) => tool.execute({}, { toolCallId: `c${at}`, messages })));
}

const steps = {
  execute: async () => contents(await yard.execute({ tool_calls, context }, { onAuthorization })),
  async wait() {
    const batch = await yard.execute({ tool_calls, context });
    const { status } = await yard.batches.wait(batch.id, { throughApprovals: true });
    return status === "waiting" && contents(await yard.batches.wait(batch.id, { onAuthorization }));
  },
  async run() {
    const [thread, turns, said] = [yard.thread("t"), [tool_calls, []], []];
    await thread.addMessages({ messages: ["Who am I?"] });
    await thread.run(() => ({ type: "ai", content: "", tool_calls: turns.shift() }), { context, onAuthorization });
    for await (const { type, content } of thread.messages()) if (type === "tool") said.push(content);
    return said;
  },
  adapter: () => adapted({ onAuthorization }),
  unaided() {
    console.warn = (warning) => print({ warning });
    return adapted({});
  },
  start: () => yard.connections.start({ source: "calendar", user: "zoë" }),
  async confirm() {
    const { source, user } = await yard.connections.confirm({ code: id, user: "zoë" });
    const listed = (await yard.connections.list({ user }).next()).value;
    await yard.connections.revoke({ source, user });
    return listed;
  },
};

print({ result: await steps[step]() });
