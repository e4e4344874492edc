"""Generated requests, valid and not, against the live spec of the starter config."""

import re
import subprocess
import sys

from harness import call, cli

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]
# Most requests name things that exist, so that they get past the 404.
SETTINGS = """
[dictionaries.threads]
values = ["seeded"]
[dictionaries.sources]
values = ["work"]
[dictionaries.tools]
values = ["add", "get_order", "refund_order"]
[dictionaries.batches]
values = ["{batch}"]

[parameters]
"path.id" = {{ dictionary = "threads", probability = 0.7 }}
"path.source" = {{ dictionary = "sources", probability = 0.7 }}
"path.name" = {{ dictionary = "tools", probability = 0.5 }}

[[operations]]
include-path-regex = "^/v1/batches/"
parameters = {{ "path.id" = {{ dictionary = "batches", probability = 0.7 }} }}
"""


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_spec(serve, tmp_path):
    assert cli("init", ".", cwd=tmp_path).returncode == 0
    (tmp_path / "all.yaml").write_text(
        "include: [toolyard.yaml]\nsources: {work: {kind: files, root: work, per: thread}}"
    )
    server = serve(args=["--config", "all.yaml"], env={"TOOLYARD_API_KEY": "key"}, key="key")
    server.execute(call("get_order", id=1), call("set_priority", priority="urgent"), thread="seeded")
    batch = server.post_calls(call("refund_order", id=1)).json()["id"]
    (tmp_path / "schemathesis.toml").write_text(SETTINGS.format(batch=batch))
    operations = sum(map(len, server.http.get("/openapi.json").json()["paths"].values()))

    options = ["--header=Authorization: Bearer key", f"--checks={','.join(CHECKS)}", "--no-color"]
    bounds = ["--seed=1", "--max-examples=12", "--phases=examples,fuzzing", "--generation-database=none"]
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{server.url}/openapi.json",
        *options,
        *bounds,
    ]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert run.returncode == 0, run.stdout + run.stderr
    assert re.search(rf"Tested: {operations}\b", run.stdout), run.stdout
