"""Rotating the keys that encrypt users' tokens, and getting them wrong."""

from harness import wait_for
from harness.logins import KEY, link_of
from harness.operations import log_lines

NEW_KEY = "the-second-encryption-key"


def test_after_a_rotation_the_old_key_is_not_needed(stored_site, provider):
    site = stored_site
    site.log_in()
    site.log_in("bob")
    batch = site.waits(user="cy")

    site.restart(keys=[NEW_KEY, KEY])
    wait_for(lambda: log_lines(site.server, connections=2))
    site.log_in("cy", link_of(batch))
    assert site.results(batch) == ["cy"]

    site.restart(keys=[NEW_KEY])
    provider.forget("access_token")
    assert [site.run(user=user)["content"] for user in ("ann", "bob", "cy")] == ["ann", "bob", "cy"]


def test_a_wrong_key_gets_a_clear_error_and_loses_nothing(stored_site, calendar):
    site = stored_site
    site.log_in()
    link = site.link("bob")

    site.restart(keys=[NEW_KEY])
    entry = site.run("book")
    assert (entry["status"], calendar.visits, site.connected()) == ("error", [], ["ann"])
    assert "encryption_keys" in entry["content"]
    assert "encryption_keys" in site.http.get(link).text

    site.restart(keys=[KEY])
    assert site.run()["content"] == "ann"
    site.log_in("bob", link)
