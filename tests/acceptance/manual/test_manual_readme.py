"""The commands and configs printed in the README, and in the pages on waiting, work as printed."""

import json
from itertools import zip_longest

import pytest

from harness import ROOT, cli
from harness.console import blocks, copy_of, shell

README = blocks(ROOT / "README.md")
# Left alone, curl exits with 0 on a refusal.
FAILING_CURL = 'curl() { command curl --fail-with-body "$@"; }\n'


def test_the_readmes_curl_commands_get_the_answers_that_it_shows(serve, tmp_path):
    server = serve(folder=copy_of("config", tmp_path))
    compared = 0
    for block, following in zip_longest(README, README[1:]):
        if block.language != "sh" or not block.text.startswith("curl"):
            continue
        printed = shell(FAILING_CURL + block.text, cwd=tmp_path, server=server)
        if following and following.language == "json":
            # The README leaves some fields out.
            assert json.loads(following.text).items() <= json.loads(printed).items()
            compared += 1
    assert compared


def test_the_readmes_configs_pass_check(tmp_path):
    configs = [text for language, text in README if language == "yaml"]
    assert configs
    for number, config in enumerate(configs):
        folder = copy_of("config", tmp_path / str(number))
        (folder / "toolyard.yaml").write_text(config, encoding="utf-8")
        checked = cli("check", cwd=folder)
        assert checked.returncode == 0, config + checked.stdout + checked.stderr


@pytest.mark.parametrize("page", ["waiting", "durable", "delegation"])
def test_the_configs_of_the_pages_on_waiting_pass_check(page, tmp_path):
    for config in (text for language, text in blocks(ROOT / f"docs/{page}.md") if language == "yaml"):
        (tmp_path / "toolyard.yaml").write_text(config, encoding="utf-8")
        checked = cli("check", cwd=tmp_path, env={"HOOK_SECRET": "whsec_c2VjcmV0"})
        assert checked.returncode == 0, config + checked.stdout + checked.stderr


def has(whole, part):
    """The manual leaves some fields out."""
    if isinstance(part, dict):
        return all(has(whole.get(key), value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(has, whole, part))
    return whole == part


def test_the_client_tool_is_answered_as_its_page_says(serve):
    page = blocks(ROOT / "docs/waiting.md")
    server = serve(page[0].text)
    for command, shown in [page[1:3], page[3:5]]:
        printed = shell(FAILING_CURL + command.text, cwd=server.folder, server=server)
        assert has(json.loads(printed), json.loads(shown.text)), printed
