// The AI SDK with a scripted model. See harness/functions_agents.py.

import { createInterface } from "node:readline";
import { generateText, simulateReadableStream, stepCountIs, streamText } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { Toolyard } from "toolyard";
import { tools } from "toolyard/ai";

const { url, apiKey, script, streams, options } = JSON.parse(process.argv[2]);
const yard = new Toolyard({ url, apiKey });
let [seen, messages, paused] = [[], [], []];

const means = {
  clientTools: { locate: () => "Bern" },
  ask: ({ kind }) => (kind === "input" ? "rent" : true),
  subagentFormat: "openai",
  subagentModel({ messages }) {
    const { role, content } = messages.at(-1);
    const tool_calls = [{ id: "c", type: "function", function: { name: content, arguments: "{}" } }];
    return role === "tool" ? { role: "assistant", content } : { role: "assistant", tool_calls };
  },
};
if (options.attends) Object.assign(options, means);

function respond({ prompt }) {
  const results = prompt.filter(({ role }) => role === "tool").flatMap(({ content }) => content);
  seen = results.map(({ toolCallId, output }) => [toolCallId, output.value ?? output.type]);
  const calls = script[prompt.filter(({ role }) => role === "assistant").length] ?? [];
  return {
    content: calls.map(({ id, name, args }) => ({
      type: "tool-call",
      toolCallId: id,
      toolName: name,
      input: JSON.stringify(args),
    })),
    finishReason: { unified: calls.length > 0 ? "tool-calls" : "stop" },
    usage: { inputTokens: {}, outputTokens: {} },
    warnings: [],
  };
}

const model = new MockLanguageModelV4({
  doGenerate: async (request) => respond(request),
  async doStream(request) {
    const { content, finishReason, usage } = respond(request);
    return { stream: simulateReadableStream({ chunks: [...content, { type: "finish", finishReason, usage }] }) };
  },
});

for await (const line of createInterface({ input: process.stdin })) {
  const { question, approved } = JSON.parse(line);
  const decide = ({ approvalId, toolCall }) => ({
    type: "tool-approval-response",
    approvalId,
    approved: approved[toolCall.toolCallId],
  });
  messages = question
    ? [{ role: "user", content: question }]
    : [...messages, { role: "tool", content: paused.map(decide) }];
  const run = { model, messages, tools: await tools(yard, options), stopWhen: stepCountIs(20) };
  const result = await (streams ? streamText : generateText)(run);
  paused = (await result.content).filter(({ type }) => type === "tool-approval-request");
  // As if it had been stored.
  messages = JSON.parse(JSON.stringify([...messages, ...(await result.responseMessages)]));
  console.log(JSON.stringify({ seen, paused: paused.map(({ toolCall }) => toolCall.toolCallId) }));
}
