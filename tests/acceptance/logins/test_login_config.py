"""What `toolyard check` says about `oauth`."""

import pytest
import yaml

from harness import cli
from harness.logins.site import config


@pytest.fixture
def check(tmp_path, provider, calendar, return_url):
    def run(oauth=None, source=None, **sections):
        sections.setdefault("server", {"public_url": "https://tools.test"})
        settings = config(provider.url, calendar.url, return_url, oauth, **sections)
        settings["sources"]["calendar"] |= source or {}
        (tmp_path / "toolyard.yaml").write_text(yaml.safe_dump(settings))
        done = cli("check", cwd=tmp_path)
        return done.returncode, done.stdout + done.stderr

    return run


def test_only_a_waived_confirmation_is_warned_of(check):
    (status, said), (waived_status, warned) = check(), check({"return_url": "none"})
    assert (status, "return_url" in said) == (0, False)
    assert (waived_status, "return_url" in warned) == (0, True)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"oauth": {"token_url": None}}, "`token_url`"),
        ({"oauth": {"authorize_url": None}}, "`authorize_url`"),
        ({"oauth": {"client_id": None}}, "`client_id`"),
        ({"oauth": {"return_url": None}}, "`return_url`"),
        ({"oauth": {"authorize_url": None, "user": None, "client_secret": None}}, "`client_secret`"),
        ({"oauth": {"return_url": "/connected"}}, "oauth.return_url"),
        ({"oauth": {"token_url": "not a URL"}}, "oauth.token_url"),
        ({"oauth": {"client_auth": "jwt"}}, "basic"),
        ({"oauth": {"scope": "events"}}, "scopes"),
        ({"source": {"headers": {"Authorization": "Bearer x"}}}, "`Authorization` header"),
        ({"server": {}}, "server.public_url"),
        ({"storage": {}}, "storage.encryption_keys"),
        ({"storage": {"encryption_keys": [""]}}, "storage.encryption_keys"),
        ({"storage": {"encryption_keys": ["short"]}}, "at least 16 characters"),
        ({"sources": {"calendar": {"kind": "mcp", "run": ["true"], "oauth": {}}}}, "needs `url`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named(check, changes, named):
    status, said = check(**changes)
    assert status != 0
    assert named in said
