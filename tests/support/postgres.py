"""A real PostgreSQL for the tests, on loopback, in a directory of its own."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from streamlineage.local.broker import free_port

OWNER, PASSWORD = "owner", "owner-password"


@contextmanager
def running_postgres(**settings):
    """Yields the port of a server with these settings. Skips where PostgreSQL is not installed, except in CI."""
    programs, port = _programs(), free_port()
    # initdb refuses root, and another user cannot enter pytest's directories.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="streamlineage-postgres-") as directory:

        def run(program, *arguments):
            command = [programs / program, "--pgdata", "data", *arguments]
            done = subprocess.run(command, cwd=directory, user=user, capture_output=True, text=True, timeout=120)
            log = Path(directory, "log")
            assert done.returncode == 0, done.stderr + (log.read_text() if log.exists() else "")

        Path(directory, "password").write_text(PASSWORD)
        for path in [directory, Path(directory, "password")] if user else []:
            shutil.chown(path, user)
        login = ["--username", OWNER, "--pwfile", "password", "--auth", "scram-sha-256"]
        run("initdb", "--no-sync", "--no-locale", "--encoding", "UTF8", *login)
        options = f"-p {port} -h 127.0.0.1 -k '' -F" + "".join(
            f" -c {name}={value}" for name, value in settings.items()
        )
        run("pg_ctl", "start", "--wait", "--log", "log", "--options", options)
        try:
            yield port
        finally:
            run("pg_ctl", "stop", "--mode", "immediate")


def _programs():
    on_path = shutil.which("initdb")
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    if on_path or debians:
        return Path(on_path or debians[-1]).resolve().parent
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up("PostgreSQL's server is not installed: run apt-get install postgresql, or put initdb on PATH")
