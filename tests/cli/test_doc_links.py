import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted((ROOT / "docs").glob("*.md"))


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
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES if f"(docs/{page.name}) |" not in readme] == []
