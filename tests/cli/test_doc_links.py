import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted((ROOT / "docs").rglob("*.md"))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def resolves(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / (file or page.name)
    if not (target.exists() and anchor):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose(target), flags=re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_relative_link_and_anchor_resolves():
    links = [(page, link) for page in [ROOT / "README.md", *PAGES] for link in re.findall(r"\]\((\S+?)\)", prose(page))]
    assert links
    assert [(page.name, link) for page, link in links if "://" not in link and not resolves(page, link)] == []


def test_the_readme_lists_every_page():
    """A folder's own README may list the other pages in it."""

    def is_listed(page):
        index = page.with_name("README.md")
        in_folder = index != page and index.exists() and f"]({page.name})" in index.read_text()
        return in_folder or f"({page.relative_to(ROOT).as_posix()}) |" in (ROOT / "README.md").read_text()

    assert [str(page.relative_to(ROOT)) for page in PAGES if not is_listed(page)] == []
