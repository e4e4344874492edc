"""The commands and configs printed in the README work as printed."""

import json
from itertools import zip_longest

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
