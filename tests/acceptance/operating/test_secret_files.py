"""`${file:path}` in the config, and rotating such a secret while the server runs."""

import pytest

from harness import call, cli, wait_for
from harness.operations import Mock, bearer


def with_key(written):
    return {"auth": {"keys": [{"name": "backend", "key": written}]}, "tools": {}}


def accepts(server, key):
    return server.http.get("/v1/tools", headers=bearer(key)).status_code == 200


def test_a_changed_file_is_reloaded_and_a_missing_one_leaves_the_last_value(serve, tmp_path):
    secret = tmp_path / "key"
    secret.write_text("first-key\n")
    server = serve(with_key(f"${{file:{secret}}}"))
    assert accepts(server, "first-key")
    secret.write_text("other-key\n")
    wait_for(lambda: accepts(server, "other-key"))
    assert not accepts(server, "first-key")
    secret.unlink()
    wait_for(lambda: "cannot read" in server.log)
    assert accepts(server, "other-key")
    secret.write_text("third-key")
    wait_for(lambda: accepts(server, "third-key"))
    assert not any(key in server.log for key in ("first-key", "other-key", "third-key"))


def test_a_secret_is_rotated_by_swapping_a_link_as_kubernetes_does(serve, tmp_path):
    for version in ("one", "two"):
        (tmp_path / version).mkdir()
        (tmp_path / version / "token").write_text(f"{version}-{{{{ 1 }}}}-${{HOME}}\r\n")
        (tmp_path / f"to-{version}").symlink_to(version)
    (tmp_path / "to-one").rename(tmp_path / "current")
    with Mock(lambda _: (200, {})) as upstream:
        source = {"kind": "http", "base_url": upstream.url, "headers": {"X-Key": "k ${file:current/token}"}}
        look = {"description": "Look.", "http": {"source": "api", "method": "GET", "path": "/"}}
        server = serve({"sources": {"api": source}, "tools": {"look": look}})

        def sent():
            server.execute(call("look"))
            return upstream.requests[-1].headers["x-key"]

        assert sent() == "k one-{{ 1 }}-${HOME}"
        (tmp_path / "to-two").rename(tmp_path / "current")
        wait_for(lambda: sent() == "k two-{{ 1 }}-${HOME}")


def test_a_default_serves_until_the_file_appears(serve, tmp_path):
    server = serve(with_key("${file:key:-fallback}"))
    assert accepts(server, "fallback")
    (tmp_path / "key").write_text("written\n")
    wait_for(lambda: accepts(server, "written"))


@pytest.mark.parametrize(
    ("written", "complaint"),
    [("missing", "cannot read"), ("empty", "is empty"), (".", "cannot read"), ("", "${file:path}")],
)
def test_check_names_a_file_that_gives_no_value(tmp_path, written, complaint):
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "toolyard.yaml").write_text(f"auth:\n  keys: [{{name: a, key: '${{file:{written}}}'}}]\n")
    checked = cli("check", cwd=tmp_path)
    assert checked.returncode != 0
    assert complaint in checked.stdout + checked.stderr
    assert "toolyard.yaml:2" in checked.stdout + checked.stderr
