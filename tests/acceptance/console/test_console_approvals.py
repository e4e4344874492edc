"""Deciding calls that wait, and using a key."""

from playwright.sync_api import expect

from harness import call
from harness.console_pages import APPROVER, WORKER, ask, card, contents, press, stop_polling, use_key


def test_a_tried_tool_waits_and_is_approved_on_the_spot(visit, server):
    page = visit(server, "tools/pay")
    page.get_by_label("account", exact=True).fill("7")
    page.get_by_label("amount", exact=True).fill("30")
    press(page, "Run")
    expect(page.get_by_role("link", name="Approvals 1")).to_be_visible()
    press(page, "Approve")
    expect(page.get_by_role("region", name="Result")).to_contain_text("Paid 30 to 7.")
    expect(page.get_by_role("link", name="Approvals", exact=True)).to_be_visible()


def test_a_call_appears_as_it_arrives_and_is_approved_by_keyboard(visit, server):
    page = visit(server, "approvals")
    expect(page.get_by_role("heading", name="Approvals")).to_be_visible()
    batch = ask(server, call("pay", account=1, amount=5))
    expect(card(page, batch)).to_be_visible()
    for key in ["Tab", "Enter", "Tab"]:  # By way of "Skip to content".
        page.keyboard.press(key)
    expect(card(page, batch).get_by_role("button", name="Approve")).to_be_focused()
    page.keyboard.press("Enter")
    expect(card(page, batch)).to_contain_text("completed")
    assert contents(server, batch) == ["Paid 5 to 1."]


def test_an_edit_changes_one_argument_and_keeps_the_others_exactly(visit, server):
    account = 2**63 - 25
    batch = ask(server, call("pay", account=account, amount=900, memo=None), thread="edited")
    page = visit(server, "threads/edited")
    expect(card(page, batch)).to_contain_text(str(account))
    press(card(page, batch), "Edit")
    page.get_by_label("amount", exact=True).fill("90")
    press(page, "Approve as edited")
    expect(page.get_by_role("region", name="Transcript")).to_contain_text(f"Paid 90 to {account}.")
    state = server.http.get("/v1/threads/edited").json()["state"]
    assert state["paid"] == [{"account": account, "amount": 90, "memo": None}]


def test_calls_with_one_id_are_rejected_and_answered_separately(visit, server):
    batch = ask(server, *(call("pay", account=1, amount=amount) | {"id": "same"} for amount in (1, 2)))
    waiting = card(visit(server, "approvals"), batch)
    pending = waiting.get_by_role("group", name="pay")
    press(pending.last, "Reject")
    waiting.get_by_label("Reason").fill("Too generous.")
    press(waiting, "Reject call")
    expect(pending).to_have_count(1)
    press(pending, "Respond")
    waiting.get_by_label("Response").fill("Paid in cash.")
    press(waiting, "Send response")
    expect(waiting).to_contain_text("answered, not run")
    expect(pending).to_have_count(0)
    answered, rejected = contents(server, batch)
    assert answered == "Paid in cash."
    assert rejected.startswith("ERROR: ") and "Too generous." in rejected


def test_characters_that_reorder_text_are_spelled_out_for_the_approver(visit, server):
    batch = ask(server, call("pay", account=1, amount=1, memo="<b>rent</b>\u202e001"))
    waiting = card(visit(server, "approvals"), batch)
    expect(waiting).to_contain_text(r'"<b>rent</b>\u202e001"')
    press(waiting, "Approve")
    expect(waiting).to_contain_text("completed")


def test_a_late_rejection_is_told_that_someone_approved_first(visit, server):
    batch = ask(server, call("pay", account=1, amount=8))
    waiting = card(visit(server, "approvals"), batch)
    press(waiting, "Reject")
    stop_polling(waiting.page)
    decisions = [{"index": 0, "type": "approve"}]
    server.http.post(f"/v1/batches/{batch}/decisions", json={"decisions": decisions}).raise_for_status()
    press(waiting, "Reject call")
    expect(waiting.get_by_role("alert")).to_contain_text("Approved by anonymous")
    expect(waiting.get_by_role("alert")).to_contain_text("This call was not rejected.")
    expect(waiting).to_contain_text("Paid 8 to 1.")


def test_a_key_is_asked_for_kept_over_a_reload_and_forgotten(visit, locked):
    page = visit(locked, "tools/add")
    dialog, heading = page.get_by_role("dialog"), page.get_by_role("heading", name="add")
    expect(dialog).to_contain_text("This server needs a key.")
    use_key(page, "mistyped")
    expect(dialog).to_contain_text("The server did not accept this key.")
    use_key(page, WORKER)
    expect(heading).to_be_visible()
    page.reload()
    expect(heading).to_be_visible()
    assert WORKER not in page.url + page.content() + page.evaluate("JSON.stringify(localStorage)")
    press(page, "Change key")
    press(page, "Forget key")
    expect(dialog).to_contain_text("This server needs a key.")
    expect(page.locator("main")).not_to_contain_text("Add two integers.")


def test_only_a_key_with_the_scope_can_approve(visit, locked):
    batch = ask(locked, call("pay", account=3, amount=4))
    page = visit(locked, "approvals")
    use_key(page, WORKER)
    press(card(page, batch), "Approve")
    expect(card(page, batch).get_by_role("alert")).to_contain_text("approve")
    assert locked.http.get(f"/v1/batches/{batch}").json()["status"] == "waiting"
    press(page, "Change key")
    use_key(page, APPROVER)
    press(card(page, batch), "Approve")
    expect(card(page, batch)).to_contain_text("Paid 4 to 3.")


def test_a_key_reads_an_end_users_threads_and_files(visit, locked):
    write = call("write_file", file_path="/note.txt", content="Only mine.")
    locked.execute(write, thread="mine", headers={"Toolyard-User": "u7"})
    page = visit(locked, "threads")
    page.get_by_label("End user").fill("u7")
    use_key(page, WORKER)
    page.get_by_role("link", name="mine").click()
    timeline = page.get_by_role("region", name="Timeline")
    timeline.get_by_text("note.txt", exact=True).click()
    expect(timeline.locator(".file")).to_contain_text("Only mine.")


def test_the_approver_can_send_a_secret_that_was_not_stored(visit, serve):
    tool = {"description": "Measure the token.", "approval": True, "content": "{{ context.token | length }}"}
    auth = {"keys": [{"name": "both", "key": WORKER, "scopes": ["execute", "approve"]}]}
    server = serve({"tools": {"measure": tool}, "auth": auth | {"secret_context": ["token"]}}, key=WORKER)
    batch = ask(server, call("measure"), context={"token": "the-first-token"})
    page = visit(server, "approvals")
    use_key(page, WORKER)
    page.get_by_text("Secret context").click()
    page.get_by_label("Secret values").fill('{"token": "eleven-long"}')
    press(page, "Approve")
    expect(card(page, batch)).to_contain_text("completed")
    assert contents(server, batch) == ["11"]
