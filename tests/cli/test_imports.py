import subprocess
import sys

import pytest

from streamlineage.cli.main import streamlineage


def test_each_command_is_listed_under_its_own_name():
    assert [command.name for command in streamlineage.commands.values()] == list(streamlineage.commands)


@pytest.mark.slow
def test_a_command_imports_no_other(tmp_path):
    (tmp_path / "events.jsonl").touch()
    (tmp_path / "streamlineage.toml").write_text('prefix = "shop"')
    program = (
        "import atexit, sys; from streamlineage.cli.main import main; atexit.register(lambda: print(*sys.modules));"
        "main()"
    )
    command = [sys.executable, "-c", program, "downstream", "orders", "--from", "events.jsonl"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "orders" in done.stderr
    imported = {name.removeprefix("streamlineage.cli.") for name in done.stdout.split()}
    assert imported & {"traverse", "export", "harvest", "local", "serve"} == {"traverse"}
