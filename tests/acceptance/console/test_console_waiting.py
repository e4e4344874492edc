"""Every kind of wait, shown and answered."""

import pytest
from playwright.sync_api import expect

from harness import call
from harness.console_pages import press, stop_polling
from harness.durability import contents
from harness.durability.waiting import answer, comes_to, durable, waits

COLOUR = (
    "{type: 'object', properties: {colour: {enum: ['red', 'blue']}, coats: {type: 'integer', minimum: 1}}}"
)
TOOLS = {
    "paint": durable(f"return rt.ask({{message: 'Which <b>colour</b>?', schema: {COLOUR}}})", "pay"),
    "settle": durable(
        "return rt.call('pay', {account: 1, amount: Number(await rt.ask('How much?'))})", "pay"
    ),
    "idle": durable("await Promise.all([rt.sleep(3600000), rt.callback().then(made => made.result)])", "pay"),
    "locate": {"description": "Ask the browser.", "client": True},
}


@pytest.fixture(scope="module")
def server(serve_module, config):
    agents = {
        "lead": {"prompt": "Lead.", "tools": ["team", *TOOLS]},
        "helper": {"prompt": "Help.", "tools": ["add"]},
    }
    more = {
        "tools": config["tools"] | TOOLS,
        "toolkits": {"team": {"kind": "subagents", "agents": ["helper"]}},
        "routing": {"start": "lead", "agents": agents},
        "server": {"public_url": "https://toolyard.test"},
    }
    return serve_module(config | more)


@pytest.fixture
def shown(visit, server):
    def shown(*calls, **options):
        batch = waits(server, *calls, **options)
        return batch, visit(server, "approvals").get_by_role("article", name=f"Batch {batch['id']}")

    return shown


def test_a_question_is_a_form_that_keeps_waiting_after_a_bad_answer(server, shown):
    batch, card = shown(call("paint"))
    expect(card).to_contain_text("Which <b>colour</b>?")
    card.get_by_label("colour").select_option(label="blue")
    card.get_by_label("coats").fill("0")
    press(card, "Send answer")
    expect(card.get_by_role("alert")).to_contain_text("coats")
    card.get_by_label("coats").fill("2")
    press(card, "Send answer")
    assert contents(comes_to(server, batch)) == ['{"colour":"blue","coats":2}']


def test_a_call_goes_from_its_question_to_a_nested_approval(shown):
    _, card = shown(call("settle"))
    card.get_by_label("Answer").fill("30")
    press(card, "Send answer")
    expect(card.get_by_role("group", name="pay")).to_contain_text("in settle")
    press(card, "Approve")
    expect(card).to_contain_text("Paid 30 to 1.")


def test_a_client_call_is_answered_or_declined(server, shown):
    batch, card = shown(call("locate"), call("locate"))
    first, second = (card.get_by_role("group", name="locate").nth(at) for at in range(2))
    second.get_by_label("Result").fill('{"city": "Bern"}')
    press(first, "Decline")
    first.get_by_label("Reason").fill("No signal.")
    press(first, "Send error")
    expect(card.get_by_role("group", name="locate")).to_have_count(1)
    press(card, "Send result")
    declined, answered = contents(comes_to(server, batch))
    assert ("No signal." in declined, answered) == (True, '{"city":"Bern"}')


def test_a_late_answer_is_told_so(server, shown):
    batch, card = shown(call("paint"), call("locate"))
    expect(card).to_be_visible()
    stop_polling(card.page)
    answer(server, batch, {"result": {"colour": "red"}})
    press(card, "Send answer")
    expect(card.get_by_role("alert")).to_contain_text("answered before")


def test_timers_callbacks_and_subagents_are_shown_and_a_child_links_to_its_parent(shown):
    batch, card = shown(call("idle"), call("task", agent="helper", description="Add up."), thread="family")
    for words in ["goes on by itself", "outside job", "the agent helper"]:
        expect(card).to_contain_text(words)
    card.get_by_role("link", name=batch["pending"][-1]["thread"]).click()
    content = card.page.locator("#content")
    expect(content).to_contain_text("Add up.")
    expect(content.get_by_role("link", name="family")).to_be_visible()
