"""Browsing tools and trying them, with a mouse and with a keyboard."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from harness import call

MARKUP = '<img src="x" onerror="document.title = 1"><b>bold</b>'


def run(page):
    page.get_by_role("button", name="Run").click()
    return result(page)


def result(page):
    return page.get_by_role("region", name="Result")


def content(page):
    return result(page).locator("pre").first


def box(page, name):
    return page.get_by_label(name, exact=True)


def test_the_list_is_filtered_by_name_description_and_tag(visit, server):
    page = visit(server, "tools")
    names = page.get_by_role("navigation", name="All tools").get_by_role("link").locator(".name")
    expect(names).to_have_count(9)
    for text, found in [("whoa", "whoami"), ("an ACCOUNT", "pay"), ("arithmetic", "add")]:
        page.get_by_label("Filter tools").fill(text)
        expect(names).to_have_text([found])


def test_a_form_sends_each_value_as_its_type_and_leaves_out_the_empty_ones(visit, server):
    page = visit(server, "tools/book")
    box(page, "guest").fill("007")
    box(page, "room").select_option("double")
    box(page, "breakfast").select_option("false")
    box(page, "extras").fill('["cot"]')
    with page.expect_request("**/v1/execute") as sent:
        run(page)
    args = {"guest": "007", "room": "double", "breakfast": False, "extras": ["cot"]}
    assert sent.value.post_data_json["tool_calls"][0]["args"] == args
    assert json.loads(content(page).inner_text()) == args | {"nights": 1}


def test_values_survive_the_switch_to_json_and_back(visit, server):
    page = visit(server, "tools/add")
    box(page, "a").fill("2")
    page.get_by_label("Edit as JSON").check()
    expect(box(page, "Arguments as JSON")).to_have_value('{"a": 2}')
    box(page, "Arguments as JSON").fill('{"a": 2, "b": "40"}')
    page.get_by_label("Edit as JSON").uncheck()
    expect(run(page)).to_contain_text("Repairs")
    expect(content(page)).to_have_text("42")


def test_a_refused_value_shows_what_the_model_would_read(visit, server):
    page = visit(server, "tools/add")
    box(page, "a").fill("1")
    box(page, "b").fill("101")
    expect(run(page)).to_contain_text("invalid_arguments")
    expect(content(page)).to_have_text(server.run(call("add", a=1, b=101))["content"])


def test_text_that_is_not_a_number_is_pointed_out_in_its_field(visit, server):
    page = visit(server, "tools/add")
    box(page, "a").fill("two")
    run(page)
    expect(page.get_by_role("alert")).to_have_text("a must be a number.")
    expect(box(page, "a")).to_be_focused()


def test_a_raised_error_is_shown_as_a_result(visit, server):
    expect(run(visit(server, "tools/explode"))).to_contain_text("the boiler burst")


def test_context_and_thread_go_with_the_call_and_into_its_curl_command(visit, server):
    page = visit(server, "tools/whoami")
    page.get_by_text("Context, state and thread").click()
    box(page, "Context").fill('{"user_id": "o\'brien"}')
    box(page, "Thread").fill("tried")
    run(page)
    expect(content(page)).to_have_text("o'brien")
    command = result(page).locator("pre").last.text_content()
    answer = json.loads(subprocess.run(command, shell=True, capture_output=True, check=True).stdout)
    assert answer["messages"][0]["content"] == "o'brien"
    assert answer["thread"] == {"id": "tried", "version": 2}


def test_markup_in_descriptions_and_results_is_text(visit, server):
    page = visit(server, "tools/echo")
    box(page, "text").fill(MARKUP)
    run(page)
    expect(content(page)).to_have_text(MARKUP)
    expect(page.locator(".lead")).to_have_text("Repeat <b>some</b> text.")
    expect(page.locator("main img, main b")).to_have_count(0)


def test_json_in_a_result_gains_spaces_and_changes_in_no_other_way(visit, server):
    page = visit(server, "tools/echo")
    box(page, "text").fill(r'{"2":1.50,"1":["a,b:\",c"]}')
    run(page)
    assert content(page).text_content() == r'{"2": 1.50, "1": ["a,b:\",c"]}'


def test_a_tool_is_found_and_run_by_keyboard_alone(visit, server):
    page = visit(server, "tools")
    expect(page.get_by_role("heading", name="Tools")).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type("integers")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="add")).to_be_visible()
    for key in ["Tab", "Tab", "2", "Tab", "3", "Control+Enter"]:
        page.keyboard.press(key)
    expect(content(page)).to_have_text("5")


@pytest.mark.parametrize(("system", "other"), [("light", "dark"), ("dark", "light")])
def test_the_theme_follows_the_system_until_one_is_chosen(visit, server, system, other):
    page = visit(server, "tools", color_scheme=system)

    def theme():
        red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
        return "light" if int(red) > 127 else "dark"

    assert theme() == system
    page.get_by_role("button", name=f"{other} theme").click()
    page.reload()
    assert theme() == other


def test_an_optional_enum_behind_a_reference_is_a_choice(visit, serve):
    schema = {
        "properties": {"colour": {"anyOf": [{"$ref": "#/$defs/Colour"}, {"type": "null"}]}},
        "$defs": {"Colour": {"type": "string", "enum": ["red", "blue"]}},
    }
    paint = {"description": "Paint.", "input_schema": schema, "content": "{{ args.colour }}"}
    page = visit(serve({"tools": {"paint": paint}}), "tools/paint")
    box(page, "colour").select_option("blue")
    run(page)
    expect(content(page)).to_have_text("blue")
