"""Line ends, encodings, names and globs that a model cannot see, or writes in its own way."""

import pytest

from harness.sandboxes import Caller, Reply, Upstream

CONFIG = """
    sources:
      work: {kind: files, root: root}
      site: {kind: http, base_url: "http://127.0.0.1:PORT"}
    toolkits:
      files: {kind: files, source: work}
      web: {kind: web, allow: ["127.0.0.1:PORT"], allow_private: true}
    tools:
      get: {description: Get a page., http: {source: site, path: /}}
"""
LEGACY = {
    "gbk": "姓名,城市\n张伟,北京\n这是一个用中文写的文件，里面有客户的地址。\n",
    "big5": "姓名,城市\n陳大文,臺北\n這是一個用中文寫的檔案，裡面有客戶的地址。\n",
    "shift_jis": "名前,住所\n山田,東京\nこれは日本語で書かれたファイルです。\n",
    "euc_kr": "이름,도시\n김민수,서울\n이것은 한국어로 쓴 파일입니다.\n",
    "cp1251": "Имя,Город\nИван,Москва\nЭто файл, написанный по-русски.\n",
}


@pytest.fixture(scope="module")
def site():
    with Upstream() as running:
        yield running


@pytest.fixture(scope="module")
def tools(serve_module, site):
    return Caller(serve_module(CONFIG.replace("PORT", str(site.port))))


@pytest.fixture(scope="module")
def root(tools):
    (tools.server.folder / "root").mkdir(exist_ok=True)
    return tools.server.folder / "root"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"], ids=["lf", "crlf", "cr"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be"), ("", "cp1252")],
)
def test_writing_over_a_file_keeps_its_encoding_mark_and_line_ends(tools, root, mark, encoding, line_end):
    def saved(text):
        return (mark + text.replace("\n", line_end)).encode(encoding)

    (root / "menu.txt").write_bytes(saved("Café menu\nthé: 3 €\n“crème”: 4 €\n"))
    entry = tools.run("write_file", file_path="menu.txt", content="Café\npâté: 9 €\n")
    assert (root / "menu.txt").read_bytes() == saved("Café\npâté: 9 €\n")
    assert entry["files"][0]["size"] == (root / "menu.txt").stat().st_size


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        (b"\xef\xbb\xbfa\r\n", "\ufeffb\r\nc\n", b"\xef\xbb\xbfb\r\nc\r\n"),
        (b"a\n", "b\r\nc\n", b"b\r\nc\n"),
        (b"plain", "茶\n", "茶\n".encode()),
        (b"", "茶\n", "茶\n".encode()),
        (b"\0\1\2\r\n", "茶\n", "茶\n".encode()),
        (b"caf\xe9 menu\r\n", "茶\n", "茶\r\n".encode()),
    ],
    ids=["nothing-doubled", "stated-crlf", "ascii", "empty", "binary", "lacking-character"],
)
def test_writing_over_a_file_never_loses_what_was_written(tools, root, before, content, after):
    (root / "over.txt").write_bytes(before)
    tools.text("write_file", file_path="over.txt", content=content)
    assert (root / "over.txt").read_bytes() == after


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc", "x", b"x\r\nd\n"),
        (b"a\nb\r\nc\nd\r\n", "b\nc\nd\n", "", b"a\n"),
        (b"a\nb\nc\r\n", "a\r\nb", "x", b"x\nc\r\n"),
        (b"a\r\nb\r\n-\na\nb\n", "a\nb", "x\ny", b"x\r\ny\r\n-\nx\ny\n"),
        (b"a\r\na\n", "a", "x\ny", b"x\r\ny\r\nx\ny\n"),
        (b"a\r\nb\nc\nb\n", "\nb", "", b"a\nc\n"),
    ],
    ids=["across", "to-the-end", "stated-crlf", "each-its-own", "one-line", "from-a-line-end"],
)
def test_an_edit_matches_whichever_way_each_line_ends(tools, root, before, old, new, after):
    (root / "mixed.txt").write_bytes(before)
    tools.text("edit_file", file_path="mixed.txt", old_string=old, new_string=new, replace_all=True)
    assert (root / "mixed.txt").read_bytes() == after


def test_text_that_occurs_with_both_line_ends_occurs_twice(tools, root):
    (root / "twice.txt").write_bytes(b"a\r\nb\r\na\nb\n")
    said = tools.error("tool_error", "edit_file", file_path="twice.txt", old_string="a\nb", new_string="x")
    assert "2 times" in said and (root / "twice.txt").read_bytes() == b"a\r\nb\r\na\nb\n"


@pytest.mark.parametrize("encoding", LEGACY)
def test_a_file_in_a_legacy_encoding_is_read_searched_and_edited(tools, root, encoding):
    text, lines = LEGACY[encoding], LEGACY[encoding].splitlines()
    (root / "people.csv").write_bytes(text.encode(encoding))
    assert tools.text("read_file", file_path="people.csv", offset=2) == f"     3\t{lines[2]}"
    assert tools.text("grep", pattern=lines[1], path="people.csv") == f"./people.csv:2: {lines[1]}"
    tools.text("edit_file", file_path="people.csv", old_string=lines[1], new_string=lines[0])
    assert (root / "people.csv").read_bytes() == text.replace(lines[1], lines[0]).encode(encoding)


def test_gbk_is_recognised_when_it_starts_late(tools, root):
    (root / "late.log").write_bytes(b"plain\n" * 20_000 + LEGACY["gbk"].encode("gbk"))
    assert tools.text("grep", pattern="张伟", path="late.log") == "./late.log:20002: 张伟,北京"


def fetched(tools, site, body, content_type):
    """What `fetch_url` and an `http` tool each make of one answer."""
    site.expect(*[Reply(body, headers={"Content-Type": content_type})] * 2)
    return [tools.text("fetch_url", url=site.url), tools.text("get")]


@pytest.mark.parametrize(
    ("meta", "encoding", "text"),
    [
        ('<meta charset="gbk">', "gbk", "你好"),
        ("<META CHARSET=Shift_JIS>", "shift_jis", "東京"),
        ("<meta http-equiv='Content-Type' content='text/html; charset=koi8-r'>", "koi8-r", "Мир"),
        # No guess can tell this one from Windows-1252.
        ('<meta content="text/html;charset=iso-8859-15" http-equiv=content-type>', "iso8859-15", "œuf: 5 €"),
        ('<!-- <meta charset="koi8-r"> --><meta charset="iso-8859-15">', "iso8859-15", "œuf: 5 €"),
        # A page that could be read this far is not in UTF-16, whatever it says.
        ('<meta charset="utf-16">', "utf-8", "Café"),
        ('<meta charset="nonsense">', "utf-8", "Café"),
    ],
)
def test_a_page_is_read_in_the_charset_of_its_meta_tag(tools, site, meta, encoding, text):
    page = f"<!doctype html><html><head>{meta}</head><body><p>{text}</p></body></html>"
    as_text, as_it_is = fetched(tools, site, page.encode(encoding), "text/html")
    assert (as_text.strip(), as_it_is) == (text, page)


@pytest.mark.parametrize(
    ("mark", "content_type"), [("", "text/html; charset=utf-8"), ("\ufeff", "text/html")]
)
def test_the_header_and_a_byte_order_mark_outrank_the_meta_tag(tools, site, mark, content_type):
    answers = fetched(tools, site, f'{mark}<meta charset="gbk"><p>Café</p>'.encode(), content_type)
    assert ["Café" in answer for answer in answers] == [True, True]


def test_an_answer_that_names_no_charset_is_read_as_a_file_is(tools, site):
    assert fetched(tools, site, LEGACY["gbk"].encode("gbk"), "text/csv") == [LEGACY["gbk"]] * 2


@pytest.mark.parametrize(
    ("real", "typed"),
    [
        ("Shot 9.41\u202fAM.png", "Shot 9.41 AM.png"),
        ("Q3\u00a0report.txt", "Q3 report.txt"),
        ("Ada’s notes.txt", "Ada's notes.txt"),
        ("会議\u3000メモ/a.txt", "会議 メモ/a.txt"),
    ],
)
@pytest.mark.parametrize(
    ("name", "args"),
    [("read_file", {}), ("edit_file", {"old_string": "draft", "new_string": "final"}), ("delete_file", {})],
)
def test_a_name_typed_with_look_alikes_opens_or_the_error_gives_the_real_one(
    tools, root, real, typed, name, args
):
    (root / real).parent.mkdir(exist_ok=True)
    (root / real).write_text("draft")
    entry = tools.run(name, file_path=typed, **args)
    assert entry["status"] == "success" or real.split("/")[0] in entry["content"], entry
    assert not (root / typed).exists()


def test_a_name_that_two_files_look_like_deletes_neither(tools, root):
    twins = [root / f"twin{space}file.txt" for space in "\u00a0\u202f"]
    for twin in twins:
        twin.write_text("kept")
    said = tools.error("tool_error", "delete_file", file_path="twin file.txt")
    assert any(twin.name in said for twin in twins) and all(twin.exists() for twin in twins)


@pytest.fixture(scope="module")
def project(root):
    pages = [
        f"app/{folder}/page.tsx" for folder in ["[id]", "[user-id]", "[[...slug]]", "{{name}}", "v1", "v2"]
    ]
    for name in [*pages, "notes/a.md", "notes/b.txt"]:
        (root / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "project" / name).write_text("needle")


def found_by(tools, name, pattern, path):
    args = {"pattern": pattern} if name == "glob" else {"pattern": "needle", "glob": pattern}
    entry = tools.run(name, path=path, **args)
    return entry, [line.removesuffix(":1: needle") for line in entry["content"].splitlines()]


@pytest.mark.parametrize("name", ["glob", "grep"])
@pytest.mark.parametrize(
    ("pattern", "folders"),
    [
        ("app/[id]/*.tsx", ["[id]"]),
        ("**/[user-id]/page.tsx", ["[user-id]"]),
        ("app/[[...slug]]/*.{ts,tsx}", ["[[...slug]]"]),
        ("app/{{name}}/*", ["{{name}}"]),
        ("app/v[12]/*.tsx", ["v1", "v2"]),
        ("app/\\[id\\]/*.tsx", ["[id]"]),
    ],
)
def test_brackets_in_a_glob_match_themselves_as_well(tools, project, name, pattern, folders):
    assert found_by(tools, name, pattern, "project")[1] == [f"./project/app/{f}/page.tsx" for f in folders]


@pytest.mark.parametrize("name", ["glob", "grep"])
def test_a_glob_that_starts_with_an_exclamation_mark_leaves_files_out(tools, project, name):
    assert found_by(tools, name, "!*.md", "project/notes")[1] == ["./project/notes/b.txt"]


@pytest.mark.parametrize("name", ["glob", "grep"])
def test_a_shells_extended_glob_finds_its_files_or_is_refused(tools, project, name):
    entry, paths = found_by(tools, name, "*.@(txt|csv)", "project/notes")
    assert paths == ["./project/notes/b.txt"] or (entry["status"] == "error" and "{" in entry["content"]), (
        entry
    )
