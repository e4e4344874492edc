import pytest

from harness import call, cli, wait_for
from harness.durability import codes, contents

CONFIG = """
toolkits:
  skills: {kind: skills, path: skills}
  shell: {kind: shell, skills: skills}
"""
FILES = {
    "pdf/SKILL.md": "---\nname: pdf\ndescription: >\n  Fill in\n  forms.\n---\n# Steps\n\n---\nRun it.",
    "pdf/scripts/fill.sh": "#!/bin/sh\necho filled",
    "pdf/reference.md": "Zoë's notes",
    "group/loose/skill.md": "\ufeff---\r\ndescription: Use when: it rains\r\n---\r\nStay in.",
    "broken/SKILL.md": "No front matter.",
    "secret.txt": "outside",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "toolyard.yaml").write_text(CONFIG)
    for name, text in FILES.items():
        (file := tmp_path / "skills" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())
        file.chmod(0o755)
    (tmp_path / "skills/pdf/link").symlink_to("../secret.txt")
    return tmp_path


def described(server):
    return server.http.get("/v1/tools/load_skill").json()["description"]


def test_what_can_be_understood_is_loaded_and_check_reports_the_rest(serve, folder):
    assert described(serve(folder=folder)).endswith("- loose: Use when: it rains\n- pdf: Fill in forms.")
    checked = cli("check", cwd=folder)
    said = checked.stdout + checked.stderr
    assert "broken/SKILL.md: it is left out" in said and "not valid YAML" in said and "pdf/" not in said


def test_a_skill_gives_its_instructions_and_its_own_files(serve, folder):
    reads = (
        call("read_skill_file", name="pdf", path=path) for path in ("reference.md", "../secret.txt", "link")
    )
    answer = serve(folder=folder).execute(
        call("load_skill", name="pdf"), *reads, call("load_skill", name="broken")
    )
    assert codes(answer) == ["success", "success", "denied", "denied", "invalid_arguments"]
    loaded, notes, *_ = contents(answer)
    assert loaded.startswith("# Steps\n\n---\nRun it.") and "reference.md\nscripts/fill.sh" in loaded
    assert "$SKILLS/pdf" in loaded and notes == "Zoë's notes"


def test_a_shell_can_run_a_skills_scripts_and_not_change_them(serve, folder):
    (folder / "skills/pdf").rename(folder / "installed")
    (folder / "skills/pdf").symlink_to("../installed")
    script = '"$SKILLS/pdf/scripts/fill.sh"'
    ran, changed = contents(
        serve(folder=folder).execute(
            call("execute", command=script), call("execute", command=f"echo > {script}")
        )
    )
    assert ran == "filled\n[exit code 0]" and "Permission denied" in changed


def test_a_changed_folder_is_reloaded(serve, folder):
    server = serve(folder=folder)
    (folder / "skills/broken/SKILL.md").write_text("---\nname: broken\ndescription: Mended.\n---\n")
    wait_for(lambda: "Mended." in described(server))
    (folder / "skills/new").mkdir()
    (folder / "skills/new/SKILL.md").write_text("---\nname: new\ndescription: Added.\n---\n")
    wait_for(lambda: "Added." in described(server))
