from pathlib import Path

from tests.decisions.test_walk_through import PAGE, examples, outputs


def test_each_command_of_the_page_prints_what_the_page_shows(command):
    Path("examples").symlink_to(PAGE.parents[2] / "examples")
    shown = examples(PAGE.with_name("check.md"))
    lines = [line for line, _ in shown]
    assert any(" check sql " in line for line in lines)
    assert list(zip(lines, outputs(command, lines), strict=True)) == shown
