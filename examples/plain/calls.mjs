// Answers an Anthropic message with fetch alone, against the starter config.

const url = process.env.TOOLYARD_URL ?? "http://127.0.0.1:8080";

// What `anthropic.messages.create()` gives, less the fields that do not matter here.
const message = {
  role: "assistant",
  content: [
    { type: "tool_use", id: "toolu_1", name: "add", input: { a: 2, b: 3 } },
    { type: "tool_use", id: "toolu_2", name: "set_priority", input: { priority: "urgent" } },
  ],
};

const response = await fetch(`${url}/v1/execute`, {
  method: "POST",
  headers: { "Content-Type": "application/json" },
  body: JSON.stringify({ message }),
});
const answer = await response.json();
if (!response.ok) throw new Error(`${answer.code}: ${answer.detail}`);

// Append the messages to the conversation, keep the state, and call the model again.
console.log(JSON.stringify(answer.messages));
console.log(JSON.stringify(answer.changed));
