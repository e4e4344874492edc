"""A wait for a login, beside a tool's other policies and inside scripts."""

import json

import pytest

from harness import cli, wait_for
from harness.durability.waiting import decide, kinds
from harness.logins import link_of
from harness.logins.site import tool

TWICE = "return [await rt.call('book', {name: 'first'}), await rt.call('book', {name: 'second'})].join()"
TOOLS = {
    "book_once": tool("POST", once={"key": "{{ args.name }}"}),
    "book_approved": tool("POST", approval=True),
    "book_later": tool("POST", background=True),
    "book_retried": tool("POST", retry={"attempts": 3, "backoff": "1ms"}),
    "durable": {"description": "Book twice.", "durable": True, "uses": ["book"], "script": TWICE},
    "plain": {"description": "Book twice.", "uses": ["book"], "script": TWICE},
}


@pytest.fixture
def site(open_site, database):
    return open_site(tools=TOOLS, toolkits={"jobs": {"kind": "jobs"}}, database=database)


@pytest.fixture(params=["never logged in", "login revoked"])
def refused(request, site, provider):
    """The statuses that the service gives before the user is asked."""
    if request.param == "never logged in":
        return []
    site.log_in()
    provider.forget("access_token", "refresh_token")
    return [401]


@pytest.mark.parametrize("name", ["book", "book_retried"])
def test_a_write_happens_once_after_consent(site, calendar, refused, name):
    batch = site.waits(name, thread="t")
    site.log_in(link=link_of(batch))
    assert (site.results(batch), calendar.statuses("POST")) == (["ann"], [*refused, 200])


def test_a_once_key_is_kept_across_the_wait(site, calendar, refused):
    batch = site.waits("book_once")
    site.log_in(link=link_of(batch))
    assert (site.results(batch), site.run("book_once")["content"]) == (["ann"], "ann")
    assert calendar.statuses("POST") == [*refused, 200]


@pytest.mark.parametrize("ending", ["cancelled", "rejected"])
def test_a_once_key_comes_free_if_the_wait_comes_to_nothing(site, calendar, refused, ending):
    batch = site.waits("book_once")
    if ending == "cancelled":
        site.http.post(f"/v1/batches/{batch['id']}/cancel").raise_for_status()
    else:
        site.come_back(link_of(batch), answer="refuse")
    assert site.news(batch)["calls"][0]["error"]["code"] == ending
    site.log_in()
    assert (site.run("book_once")["content"], calendar.statuses("POST")) == ("ann", [*refused, 200])


def test_approval_comes_before_the_login_and_is_not_asked_twice(site, calendar, refused):
    batch = site.waits("book_approved")
    assert kinds(batch) == ["approval"]
    site.log_in(link=link_of(decide(site.server, batch).json()))
    assert (site.results(batch), calendar.statuses("POST")) == (["ann"], [*refused, 200])


def test_a_job_waits_for_a_login_and_its_link_is_not_shown_to_the_model(site, calendar, refused):
    entry = site.run("book_later", thread="t")

    def waiting():
        job = site.http.get(f"/v1/batches/{entry['job']}").json()
        return job["status"] == "waiting" and job

    job = wait_for(waiting)
    checked = site.run("wait_for_job", args={"job": entry["job"], "seconds": 1}, thread="t")
    assert checked["status"] == "success", checked
    assert "/oauth/start" not in entry["content"] + checked["content"]
    site.log_in(link=link_of(job))
    assert (site.results(job), calendar.statuses("POST")) == (["ann"], [*refused, 200])


def test_a_durable_script_waits_and_repeats_no_write(site, calendar, refused):
    batch = site.waits("durable")
    assert batch["pending"][0]["name"] == "book"
    site.log_in(link=link_of(batch))
    assert (site.results(batch), calendar.statuses("POST")) == (["ann,ann"], [*refused, 200, 200])


def test_a_script_that_is_not_durable_is_denied_until_the_user_has_logged_in(site, calendar, refused):
    entry = site.run("plain")
    assert (entry["error"]["code"], calendar.statuses("POST")) == ("denied", refused)
    site.log_in()
    assert site.run("plain")["content"] == "ann,ann"


def test_the_command_line_is_denied_until_the_user_has_logged_in(site, database):
    def called():
        options = ["--full", "--context", '{"user_id": "ann"}', "--database-url", database]
        return json.loads(cli("call", "whoami", *options, cwd=site.server.folder).stdout)

    assert called()["error"]["code"] == "denied"
    site.log_in()
    assert called()["status"] == "success"
