"""Changing the config of a running server."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from harness import call, wait_for
from harness.operations import Mock, bearer, log_lines, metric, refusal, tool_names


def saying(text):
    return {"tools": {"say": {"description": "Say it.", "content": text}}}


def says(server):
    return server.run(call("say"))["content"]


def test_a_saved_change_is_served_and_counted(serve):
    server = serve(saying("one"))
    server.write_config(saying("two"))
    wait_for(lambda: says(server) == "two")
    assert wait_for(lambda: metric(server, "toolyard_reloads_total", outcome="success")) == 1


def test_sighup_reloads_a_change_that_the_files_time_and_size_do_not_show(serve, tmp_path):
    server, file = serve(saying("one")), tmp_path / "toolyard.yaml"
    disguised, times = tmp_path / "next", file.stat()
    disguised.write_text(file.read_text().replace("one", "two"))
    os.utime(disguised, ns=(times.st_atime_ns, times.st_mtime_ns))
    disguised.replace(file)
    server.process.send_signal(signal.SIGHUP)
    wait_for(lambda: says(server) == "two")


def test_a_swapped_link_is_followed_as_in_a_kubernetes_config_map(serve, tmp_path):
    for version in ("one", "second"):
        (tmp_path / version).mkdir()
        (tmp_path / version / "toolyard.yaml").write_text(yaml.safe_dump(saying(version)))
    (tmp_path / "..data").symlink_to("one")
    (tmp_path / "toolyard.yaml").symlink_to("..data/toolyard.yaml")
    server = serve()
    assert says(server) == "one"
    (tmp_path / "..next").symlink_to("second")
    (tmp_path / "..next").replace(tmp_path / "..data")
    wait_for(lambda: says(server) == "second")


def test_included_files_and_scripts_are_watched_too(serve, tmp_path):
    (tmp_path / "tools").mkdir()
    script, included = tmp_path / "tools/say.js", tmp_path / "tools/say.yaml"
    script.write_text("return 'one'")
    server = serve({"include": ["tools/*.yaml"]})

    included.write_text("tools: {say: {description: Say it., script: {file: say.js}}}")
    wait_for(lambda: says(server) == "one")
    script.write_text("return 'second'")
    wait_for(lambda: says(server) == "second")
    included.unlink()
    wait_for(lambda: tool_names(server) == set())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tools: [unclosed", "toolyard.yaml:1"),
        ("tools: {say: {description: Say., contnet: two}}", "`content`"),
        ("tools: {say: {description: Say., script: 'return ('}}", "say"),
        ("auth: {keys: [{name: a, key: '${NOT_SET}'}]}", "NOT_SET"),
        ("", "empty"),
        (None, "cannot read"),
    ],
)
def test_a_bad_config_is_logged_and_the_last_good_one_serves_until_it_is_mended(serve, tmp_path, text, cause):
    server, file = serve(saying("one"), args=["--config", "toolyard.yaml"]), tmp_path / "toolyard.yaml"
    file.unlink() if text is None else file.write_text(text)
    wait_for(lambda: any(cause in line["problems"] for line in log_lines(server, level="ERROR")))
    assert says(server) == "one"
    assert metric(server, "toolyard_reloads_total", outcome="error") >= 1

    server.write_config(saying("mended"))
    wait_for(lambda: says(server) == "mended")


def test_a_running_batch_keeps_the_tools_that_it_started_with(serve):
    release = threading.Event()
    with Mock(lambda _: (200, release.wait(60))) as gate, ThreadPoolExecutor(1) as pool:
        config = saying("old") | {"sources": {"gate": {"kind": "http", "base_url": gate.url}}}
        config["tools"]["wait"] = {"description": "Wait.", "http": {"source": "gate", "path": "/"}}
        script = "await rt.call('wait', {}); return rt.call('say', {})"
        config["tools"]["slow"] = {
            "description": "Wait, then say.",
            "uses": ["wait", "say"],
            "script": script,
        }
        server = serve(config)
        running = pool.submit(server.run, call("slow"), thread="t")
        try:
            wait_for(lambda: gate.requests)
            server.write_config(saying("new"))
            wait_for(lambda: says(server) == "new")
        finally:
            release.set()
        assert running.result()["content"] == "old"
        assert tool_names(server) == {"say"}


def test_no_request_fails_or_mixes_two_configs_while_they_change(serve):
    server, done = serve(saying("v0")), threading.Event()

    def keep_asking():
        batches = []
        while not done.is_set():
            batches.append({m["content"] for m in server.execute(call("say"), call("say"))["messages"]})
        return batches

    with ThreadPoolExecutor(2) as pool:
        askers = [pool.submit(keep_asking) for _ in range(2)]
        try:
            for version in ("v1", "v2", "v3", "v4"):
                server.write_config(saying(version))
                wait_for(lambda version=version: says(server) == version)
        finally:
            done.set()
    batches = [batch for asker in askers for batch in asker.result()]
    assert all(len(batch) == 1 for batch in batches)
    assert {"v1", "v2", "v3"} <= set().union(*batches) <= {"v0", "v1", "v2", "v3", "v4"}


def test_a_key_is_rotated_with_no_restart(serve):
    def with_key(key):
        return saying("hello") | {"auth": {"keys": [{"name": "backend", "key": key}]}}

    server = serve(with_key("old"))
    server.execute(call("say"), thread="t", headers=bearer("old"))
    server.write_config(with_key("newer"))
    wait_for(lambda: server.http.get("/v1/threads/t", headers=bearer("newer")).status_code == 200)
    assert refusal(server.http.get("/v1/threads/t", headers=bearer("old"))) == (401, "unauthorized")


def test_a_change_of_storage_waits_for_the_next_start_and_the_log_says_so(serve):
    server = serve(saying("one"))
    server.execute(call("say"), thread="t")
    server.write_config(saying("two") | {"storage": {"url": "sqlite://elsewhere.db"}})
    wait_for(lambda: says(server) == "two" and "next start" in server.log)
    assert server.http.get("/v1/threads/t").status_code == 200
