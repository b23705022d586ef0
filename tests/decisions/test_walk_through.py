import re
import shlex
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/ask/decisions.md"


def examples(page=PAGE):
    """Each command of the page, with the standard output that is shown under it."""
    blocks = re.findall(r"^```console\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [tuple(part.split("\n", 1)) for block in blocks for part in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]


def outputs(command, lines):
    status = None
    for line in lines:
        if line == "echo $?":
            yield f"{status}\n"
            continue
        words, _, file = line.partition(" > ")
        done = command(*shlex.split(words)[1:])
        status = done.exit_code
        assert status == 0 or (status == 3 and "echo $?" in lines), (line, done.exception)
        if file:
            Path(file).write_text(done.stdout)
        yield "" if file else done.stdout


def test_each_command_of_the_page_prints_what_the_page_shows(command):
    lines = [line for line, _ in examples()]
    assert {"impact", "trace", "copies", "unused"} <= {line.split()[1] for line in lines}
    assert list(zip(lines, outputs(command, lines), strict=True)) == examples()


def test_late_prints_what_its_page_shows(command):
    shown = examples(PAGE.with_name("late.md"))
    lines = [line for line, _ in shown]
    assert len(lines) == 3
    assert list(zip(lines, outputs(command, lines), strict=True)) == shown


def test_so_does_each_command_of_the_page_on_history(command):
    shown = examples(PAGE.with_name("history.md"))
    lines = [line for line, _ in shown]
    assert {"diff", "history", "upstream", "impact"} <= {line.split()[1] for line in lines}
    assert list(zip(lines, outputs(command, lines), strict=True)) == shown


def test_the_readme_shows_what_its_question_prints(command):
    lines = ["streamlineage demo --events > demo.jsonl", "streamlineage downstream marts.revenue --from demo.jsonl"]
    _, tree = outputs(command, lines)
    assert "\n".join([*lines, "```", "", "```", f"{tree}```"]) in (PAGE.parents[2] / "README.md").read_text()
