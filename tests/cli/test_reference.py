import click
import pytest
from pydantic import BaseModel

from streamlineage.cli.main import streamlineage
from tools import reference


def test_the_reference_is_what_the_code_says():
    stale = [page.name for page, text in reference.pages().items() if page.read_text() != text]
    assert stale == [], "run `make reference`"


def test_a_new_flag_makes_the_reference_stale(monkeypatch):
    command = streamlineage.commands["edges"]
    flag = click.Option(["--side"], type=click.Choice(["a", "b"]), default="a", show_default=True, help="Not *.")
    monkeypatch.setattr(command, "params", [*command.params, flag])
    assert r"| `--side [a\|b]` | a | Not \*. |" in reference.pages()[reference.FOLDER / "commands.md"]


class Undescribed(BaseModel):
    depth: int = 1


def test_a_setting_must_say_what_it_means(monkeypatch):
    monkeypatch.setattr(reference, "Settings", Undescribed)
    with pytest.raises(ValueError, match=r"Undescribed\.depth needs a docstring"):
        reference.pages()
