"""Every link in the manual, and every mention of one of its pages in the code, leads somewhere."""

import re
import subprocess
from pathlib import Path

from tests.support.programs import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page: Path) -> list[str]:
    """The anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def leads_to_one_place(link: str, source: Path, folder: Path) -> bool:
    name, _, anchor = link.partition("#")
    target = folder / name if name else source
    return target.exists() and (not anchor or anchors(target).count(anchor) == 1)


def test_the_links_in_the_manual_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))]
    assert len(links) > 100
    assert [
        (page.name, link) for page, link in links if not leads_to_one_place(link, page, page.parent)
    ] == []


def test_the_pages_that_the_code_names_exist():
    places = ["benchmarks", "configs", "core", "deploy", "docs", "monitor", "src"]
    command = ["grep", "-rIoE", "--exclude=*.md", r"docs/[a-z-]+\.md(#[a-z_-]+)?", *places]
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split()
    assert [line for line in found if not leads_to_one_place(line.partition(":")[2], ROOT, ROOT)] == []


def test_the_files_that_the_manual_names_exist():
    folders = r"(?:benchmarks|configs|core|deploy|docs|monitor|src|tests|\.ci)"
    named = {path for page in PAGES for path in re.findall(rf"`({folders}/[\w./-]*)`", prose(page))}
    assert len(named) > 20
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    contents = prose(ROOT / "README.md").partition("## Manual")[2]
    assert set(re.findall(r"\]\(docs/([\w-]+\.md)", contents)) == {
        page.name for page in ROOT.glob("docs/*.md")
    }
