"""Keeping some of a document's operations, with `only` and `only_tags`."""

import pytest

from harness.imports import check, document, importing, paths, ref, taking, tools, write

SPEC = document(
    paths(
        repos_get={"tags": ["repos", "reads"]},
        repos_delete={"tags": ["repos"]},
        issues_get={"tags": ["issues", "reads"]},
        ping={},
        broken={"tags": ["odd"], **taking(ref("Missing"))},
    )
)


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"only": ["repos_*"]}, {"repos_get", "repos_delete"}),
        ({"only": ["*_get", "ping"]}, {"repos_get", "issues_get", "ping"}),
        ({"only": ["repos_???"]}, {"repos_get"}),
        ({"only": ["gh_issues_*", "p*"], "prefix": "gh_"}, {"gh_issues_get", "gh_ping"}),
        ({"only_tags": ["issues", "repos"]}, {"repos_get", "repos_delete", "issues_get"}),
        ({"only": ["repos_*"], "only_tags": ["reads"]}, {"repos_get"}),
    ],
)
def test_only_what_is_chosen_is_imported_or_reported(imported, options, kept):
    server = imported(SPEC, **options)
    assert set(tools(server)) == kept
    assert "broken" not in server.log


@pytest.mark.parametrize(
    ("options", "complaints"),
    [
        ({"only": ["ping", "pulls_*"]}, ["only", "pulls_*"]),
        ({"only": ["repos_gte"]}, ["only", "repos_get"]),
        ({"only": ["[*"]}, ["only", "[*"]),
        ({"only_tags": ["isues"]}, ["only_tags", "issues"]),
        ({"overrides": {"repos_*": {"approval": True}}}, ["overrides", "repos_*"]),
    ],
)
def test_a_choice_that_means_no_tool_is_an_error_in_the_config(api, tmp_path, options, complaints):
    write(tmp_path, {"api.json": SPEC})
    code, report = check(tmp_path, importing(api, **options))
    assert code == 1 and all(complaint in report for complaint in complaints), report


def test_a_chosen_operation_that_cannot_be_imported_is_named(api, tmp_path):
    write(tmp_path, {"api.json": SPEC})
    _, report = check(tmp_path, importing(api, only=["broken", "ping"]))
    assert "`broken`" in report and "Missing" in report


def test_a_name_does_not_depend_on_which_others_are_kept(api, imported):
    twins = {path: {"get": {"operationId": "list", "tags": [path]}} for path in ("/a", "/b")}
    server = imported(document(twins), only_tags=["/b"])
    assert set(tools(server)) == {"list_2"}
    assert api.sent(server, "list_2").path == "/b"


def test_a_pattern_also_chooses_among_a_built_in_toolkits_tools(api, serve):
    files = {"kind": "files", "source": "work", "only": ["g*"]}
    assert set(tools(serve(importing(api) | {"toolkits": {"files": files}}))) == {"glob", "grep"}
