"""The manual's relative links lead somewhere, and the README leads to every page."""

import re
from collections import Counter
from urllib.parse import unquote, urlsplit

from harness import ROOT

README = ROOT / "README.md"
DOCS = sorted(ROOT.glob("docs/*.md"))
PAGES = [README, *DOCS, *ROOT.glob("examples/**/*.md"), *ROOT.glob("clients/*/README.md")]


def prose(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def links(page):
    """The file and the anchor of each relative link, inline or by reference."""
    text = re.sub(r"`[^`]*`", "", prose(page))
    for target in re.findall(r"(?:\]\(|^\[[^\]]+\]: +)([^)\s]+)", text, re.M):
        if not (url := urlsplit(target)).scheme:
            yield (page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment


def anchors(page):
    """As GitHub makes them from headings."""
    headings = (re.sub(r"\]\(.*?\)", "", each) for each in re.findall(r"^#+ (.*)", prose(page), re.M))
    counts = Counter(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)
    return {f"{name}-{n}" if n else name for name, count in counts.items() for n in range(count)}


def test_every_relative_link_and_anchor_resolves():
    found = [(page, *link) for page in PAGES for link in links(page)]
    assert any(anchor for _, _, anchor in found)
    broken = [
        f"{page.relative_to(ROOT)}: {file}#{anchor}"
        for page, file, anchor in found
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    linked = {file for file, _ in links(README)}
    assert [page.name for page in DOCS if page not in linked] == []
