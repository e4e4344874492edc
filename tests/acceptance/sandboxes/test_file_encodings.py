"""Files as people save them."""

import re
import unicodedata

import pytest

from harness import call
from harness.sandboxes import Caller

MENU = "Café menu\nthé: 3 €\n“crème”: 4 €\n"
SAVED_AS = {
    "utf-8": lambda text: text.encode(),
    "utf-8-bom": lambda text: text.encode("utf-8-sig"),
    "utf-16-le-bom": lambda text: f"\ufeff{text}".encode("utf-16-le"),
    "utf-16-be-bom": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
}


@pytest.fixture(scope="module")
def tools(serve_module):
    config = """
        sources: {work: {kind: files, root: root}}
        toolkits: {files: {kind: files, source: work}}
    """
    return Caller(serve_module(config))


@pytest.fixture(scope="module")
def root(tools):
    (tools.server.folder / "root").mkdir(exist_ok=True)
    return tools.server.folder / "root"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"], ids=["lf", "crlf", "cr"])
@pytest.mark.parametrize("encoding", SAVED_AS)
def test_a_file_is_read_searched_and_edited_in_its_own_encoding_and_line_ends(
    tools, root, encoding, line_end
):
    def saved(text):
        return SAVED_AS[encoding](text.replace("\n", line_end))

    (root / "menu.txt").write_bytes(saved(MENU))
    page = tools.text("read_file", file_path="menu.txt")
    assert page == "     1\tCafé menu\n     2\tthé: 3 €\n     3\t“crème”: 4 €"
    assert tools.text("read_file", file_path="menu.txt", offset=2) == "     3\t“crème”: 4 €"
    assert tools.text("grep", pattern="^Café menu$", path="menu.txt") == "./menu.txt:1: Café menu"
    assert tools.text("grep", pattern="crème", path="menu.txt") == "./menu.txt:3: “crème”: 4 €"

    tools.text("edit_file", file_path="menu.txt", old_string="menu\nthé", new_string="carte\npâté: 9 €\nthé")
    tools.text("edit_file", file_path="menu.txt", old_string="4 €", new_string="5 €\nfin")
    assert (root / "menu.txt").read_bytes() == saved("Café carte\npâté: 9 €\nthé: 3 €\n“crème”: 5 €\nfin\n")


def test_an_edit_leaves_the_other_lines_of_a_file_with_mixed_line_ends_alone(tools, root):
    (root / "mixed.txt").write_bytes(b"a\r\nb\nc\r\nlast")
    tools.text("edit_file", file_path="mixed.txt", old_string="b", new_string="b1\nb2")
    tools.text("edit_file", file_path="mixed.txt", old_string="c", new_string="c1\nc2")
    assert (root / "mixed.txt").read_bytes() == b"a\r\nb1\nb2\nc1\r\nc2\r\nlast"


def test_a_character_that_the_encoding_lacks_is_refused_and_not_mangled(tools, root):
    (root / "old.txt").write_bytes("café".encode("cp1252"))
    said = tools.error("tool_error", "edit_file", file_path="old.txt", old_string="caf", new_string="茶")
    assert "windows-1252" in said
    assert (root / "old.txt").read_bytes() == b"caf\xe9"


def test_windows_1252_is_recognised_when_its_first_accent_comes_late(tools, root):
    (root / "late.csv").write_bytes(b"plain\r\n" * 20_000 + "Müller\r\n".encode("cp1252"))
    assert tools.text("grep", pattern="Müller", path="late.csv") == "./late.csv:20001: Müller"
    assert tools.text("read_file", file_path="late.csv", offset=20_000) == " 20001\tMüller"
    tools.text("edit_file", file_path="late.csv", old_string="Müller", new_string="Möller")
    assert (root / "late.csv").read_bytes().endswith(b"plain\r\nM\xf6ller\r\n")


def test_one_enormous_line_is_searched_edited_and_read_in_parts(tools, root):
    line = "é" * 1_500_000 + "needle" + "ü" * 1_500_000
    (root / "one.json").write_text(line, encoding="utf-8")
    found = tools.text("grep", pattern="needle", path="one.json")
    assert found.startswith("./one.json:1: …é") and "éneedleü" in found and len(found) < 500

    tools.text("edit_file", file_path="one.json", old_string="needle", new_string="thread")
    assert (root / "one.json").read_text(encoding="utf-8") == line.replace("needle", "thread")

    first, note = tools.text("read_file", file_path="one.json", column=1_499_990).split("\n")
    shown = first.removeprefix("     1\t")
    assert shown.startswith("é" * 10 + "threadü")
    assert int(re.search(r"column=(\d+)", note)[1]) == 1_499_990 + len(shown)


@pytest.mark.parametrize(
    "name",
    [
        "Q3 résumé (final).txt",
        "報告 📎.txt",
        " a[1] #2 50%.txt",
        unicodedata.normalize("NFD", "é from a Mac.txt"),
    ],
)
def test_spaces_and_accents_in_names_work_in_every_tool(tools, root, name):
    path = f"./Mes données/{name}"
    (root / "Mes données").mkdir(exist_ok=True)
    (root / "Mes données" / name).write_text("draft")
    assert tools.text("ls", path="Mes données") == f"{path} (5 bytes)"
    assert tools.text("glob", pattern="Mes données/*.txt") == path
    tools.text("edit_file", file_path=path, old_string="draft", new_string="final")
    assert tools.text("grep", pattern="final", path="Mes données") == f"{path}:1: final"
    assert tools.text("read_file", file_path=path) == "     1\tfinal"
    tools.text("delete_file", file_path=path)


@pytest.mark.parametrize(("stored", "written"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_an_accent_in_a_name_matches_however_it_is_composed(tools, root, stored, written):
    on_disk, path = (unicodedata.normalize(form, f"/été {stored}/café.txt") for form in (stored, written))
    file = root / on_disk[1:]
    file.parent.mkdir()
    tools.text("write_file", file_path=on_disk, content="first")
    tools.text("write_file", file_path=path, content="draft")
    tools.text("edit_file", file_path=path, old_string="draft", new_string="final")
    assert (list(file.parent.iterdir()), file.read_text()) == ([file], "final")
    assert tools.text("read_file", file_path=path) == "     1\tfinal"
    assert tools.text("glob", pattern=path) == tools.text("glob", pattern=f".{path}") == f".{on_disk}"
    assert "final" in tools.text(
        "grep", pattern="final", path=path.rpartition("/")[0], glob=path.split("/")[-1]
    )
    tools.text("delete_file", file_path=path)
    assert not file.exists()


@pytest.mark.parametrize("encoding", ["utf-32", "utf-16-le", "utf-16-be"])
def test_utf_32_and_utf_16_without_a_mark_are_refused_and_not_misread(tools, root, encoding):
    (root / "wide.txt").write_bytes(MENU.encode(encoding))
    assert "binary" in tools.error("tool_error", "read_file", file_path="wide.txt")


def test_edits_to_one_file_under_both_spellings_run_in_order(tools, root):
    names = [unicodedata.normalize(form, "déjà.txt") for form in ("NFC", "NFD")]
    (root / names[0]).write_text("0")
    edits = [
        call("edit_file", file_path=names[n % 2], old_string=str(n), new_string=str(n + 1)) for n in range(9)
    ]
    tools.server.execute(*edits)
    assert (root / names[0]).read_text() == "9"
