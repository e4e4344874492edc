"""The providers' own objects go in as they are, and what comes out fits their own types."""

import anthropic.types
import ollama
import openai.types.chat
import openai.types.responses
import pytest
from google.genai import types as genai
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, convert_to_messages

from harness.clients import KEY
from toolyard import Toolyard

ARGS, ARGS_TEXT = {"a": 2, "b": 3}, '{"a": 2, "b": 3}'


@pytest.fixture
def yard(server):
    with Toolyard(server.url, api_key=KEY) as yard:
        yield yard


def test_an_openai_completion_or_its_message_or_its_calls(yard):
    calls = [{"id": "c", "type": "function", "function": {"name": "add", "arguments": ARGS_TEXT}}]
    choice = {
        "index": 0,
        "finish_reason": "tool_calls",
        "message": {"role": "assistant", "tool_calls": calls},
    }
    completion = openai.types.chat.ChatCompletion(
        id="r", object="chat.completion", created=1, model="m", choices=[choice]
    )
    message = completion.choices[0].message

    for batch in yard.execute(completion), yard.execute(message), yard.execute(tool_calls=message.tool_calls):
        assert batch["messages"] == [{"role": "tool", "tool_call_id": "c", "content": "5"}]


def test_openai_responses_output_is_replayed_without_the_sdks_nulls(yard, name):
    reasoning = openai.types.responses.ResponseReasoningItem(id="rs", type="reasoning", summary=[])
    asks = openai.types.responses.ResponseFunctionToolCall(
        type="function_call", call_id="c", name="add", arguments=ARGS_TEXT
    )

    yard.thread(name).execute([reasoning, asks])

    assert yard.thread(name).prompt()["request"]["input"] == [
        {"id": "rs", "type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "c", "name": "add", "arguments": ARGS_TEXT},
        {"type": "function_call_output", "call_id": "c", "output": "5"},
    ]


def test_an_anthropic_message_or_its_blocks_inside_a_dict(yard):
    blocks = [{"type": "tool_use", "id": "c", "name": "add", "input": ARGS}]
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = anthropic.types.Message(
        id="r", type="message", role="assistant", model="m", content=blocks, usage=usage
    )

    for sent in message, {"role": "assistant", "content": message.content}:
        [result] = yard.execute(sent)["messages"][0]["content"]
        assert (result["type"], result["tool_use_id"], result["content"]) == ("tool_result", "c", "5")


def test_a_gemini_response_keeps_the_bytes_of_its_signature(yard, name):
    part = genai.Part(
        function_call=genai.FunctionCall(name="add", args=ARGS), thought_signature=b"\xfb\xff\x00"
    )
    content = genai.Content(role="model", parts=[part])

    yard.thread(name).execute(genai.GenerateContentResponse(candidates=[genai.Candidate(content=content)]))

    asked, answered = map(genai.Content.model_validate, yard.thread(name).messages())
    assert asked == content
    assert answered.parts[0].function_response.response == {"output": "5"}


def test_a_bedrock_message_may_hold_bytes(yard):
    blocks = [
        {"reasoningContent": {"redactedContent": b"\xff"}},
        {"toolUse": {"toolUseId": "c", "name": "add", "input": ARGS}},
    ]
    [message] = yard.execute({"output": {"message": {"role": "assistant", "content": blocks}}})["messages"]
    assert message["content"][0]["toolResult"]["content"] == [{"text": "5"}]


def test_an_ollama_response(yard):
    message = ollama.Message(role="assistant", tool_calls=[{"function": {"name": "add", "arguments": ARGS}}])
    [result] = yard.execute(ollama.ChatResponse(model="m", done=True, message=message))["messages"]
    assert ollama.Message(**result) == ollama.Message(role="tool", tool_name="add", content="5")


def test_langchain_messages_including_a_removal(yard, name):
    thread = yard.thread(name)
    thread.add_messages([HumanMessage("Oops", id="h1"), HumanMessage("Add them.", id="h2")])
    thread.add_messages([RemoveMessage(id="h1")])
    thread.execute(AIMessage("", tool_calls=[{"id": "c", "name": "add", "args": ARGS}]))

    kept = convert_to_messages(thread.messages())
    assert [(message.type, message.content) for message in kept] == [
        ("human", "Add them."),
        ("ai", ""),
        ("tool", "5"),
    ]


def test_a_null_that_the_model_wrote_is_not_dropped(yard):
    batch = yard.execute(AIMessage("", tool_calls=[{"id": "c", "name": "add", "args": {"a": None, "b": 1}}]))
    assert "null" in batch["messages"][0]["content"]
