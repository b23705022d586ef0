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


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    paths = [page.relative_to(index.parent).as_posix() for page in PAGES if page != index]
    assert [path for path in paths if f"]({path})" not in index.read_text()] == []


def test_every_page_that_the_code_names_exists():
    files = [path for folder in ("src", "deploy", "examples") for path in (ROOT / folder).rglob("*")]
    texts = [path.read_text() for path in files if path.suffix in (".py", ".yml", ".toml")]
    links = {link for text in texts for link in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", text)}
    assert "docs/runbook.md#lineageservedown" in links
    assert [link for link in links if not resolves(ROOT / "README.md", link)] == []
