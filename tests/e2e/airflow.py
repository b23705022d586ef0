"""A real Airflow on loopback, which sends OpenLineage events."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from streamlineage.local.broker import free_port
from tests.support.documented import python_transport
from tests.support.waiting import wait_for

NAMESPACE = "airflow"
PASSWORDS = {"admin": "admin-password", "viewer": "viewer-password"}


def kafka_transport(brokers, topic):
    return python_transport("docs/send/engines/airflow.md", brokers, topic)


@contextmanager
def running_airflow(directory, transport, dags=Path(__file__).parent / "airflow_dags", **variables):
    """Yields an HTTP client that is logged in as the admin, with `command` added. Tasks inherit `variables`."""
    venv = Path(os.environ["AIRFLOW_VENV"]).absolute()
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    directory.mkdir()
    (directory / "passwords.json").write_text(json.dumps(PASSWORDS))
    settings = {
        "CORE__DAGS_FOLDER": dags,
        "CORE__LOAD_EXAMPLES": False,
        "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
        "CORE__PARALLELISM": 2,
        "CORE__HOSTNAME_CALLABLE": "socket.gethostname",
        "CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
        "CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,viewer:viewer",
        "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": directory / "passwords.json",
        "API__BASE_URL": url,
        "OPENLINEAGE__NAMESPACE": NAMESPACE,
        "OPENLINEAGE__TRANSPORT": json.dumps(transport),
        # On a busy machine the default of 10 s drops events, and the test must choose which are lost.
        "OPENLINEAGE__EXECUTION_TIMEOUT": 120,
    }
    environment = variables | {f"AIRFLOW__{name}": str(value) for name, value in settings.items()}
    path = f"{venv}/bin:{variables.get('PATH', os.defpath)}"
    environment |= {"AIRFLOW_HOME": str(directory), "HOME": str(directory), "PATH": path}

    def start(*arguments):
        with (directory.parent / f"airflow-{arguments[0]}.log").open("ab") as log:
            command = [f"{venv}/bin/airflow", *arguments]
            return subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)

    with ExitStack() as stack:

        def command(*arguments):
            step = start(*arguments)
            stack.callback(_end, step)
            assert step.wait(600) == 0, f"airflow {' '.join(arguments)} failed"

        command("db", "migrate")
        command("dags", "reserialize")
        stack.callback(_end, start("api-server", "--host", "127.0.0.1", "--port", str(port)))
        # The log server would listen on every interface.
        stack.callback(_end, start("scheduler", "--skip-serve-logs"))
        api = stack.enter_context(httpx.Client(base_url=url, timeout=120, trust_env=False))
        api.headers["Authorization"] = f"Bearer {wait_for(lambda: _token(api), 'Airflow to answer', 600)}"
        api.command = command
        yield api


def _token(api):
    with suppress(httpx.TransportError):
        reply = api.post("/auth/token", json={"username": "admin", "password": PASSWORDS["admin"]})
        return reply.raise_for_status().json()["access_token"]


def _end(process):
    """With its workers, which are in its group."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
