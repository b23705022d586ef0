"""The runs of an Airflow 3, from its REST API."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from hashlib import sha1
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit
from uuid import UUID

import httpx
from pydantic import AwareDatetime, BaseModel, ValidationError

from streamlineage.errors import StreamlineageError
from streamlineage.health.reconciliation.matching import FAILED, SUCCEEDED, Expected, Schedule
from streamlineage.reading.problems import first_problem
from streamlineage.records.times import format_time, to_micros

_PAGE = 100
_TIMEOUT_SECONDS = 60
_OUTCOMES = {"success": SUCCEEDED, "skipped": SUCCEEDED, "failed": FAILED, "up_for_retry": FAILED}


class _Attempt(BaseModel):
    dag_id: str
    dag_run_id: str
    state: str | None
    start_date: AwareDatetime | None
    end_date: AwareDatetime | None

    def expected(self, label: str, namespace: str, job: str, run_id: str) -> Expected:
        started_at, ended_at = (to_micros(time) if time else None for time in (self.start_date, self.end_date))
        run = Expected(label, namespace, job, run_id, started_at=started_at, ended_at=ended_at, state=self.state)
        return run._replace(outcomes=_OUTCOMES.get(self.state or "", frozenset()))


class _ListedDagRun(_Attempt):
    logical_date: AwareDatetime | None
    run_after: AwareDatetime


class _Try(_Attempt):
    task_id: str
    map_index: int
    try_number: int
    hostname: str | None


class _TaskInstance(_Try, _ListedDagRun):
    """The latest try, which alone carries its DAG run's dates."""


Item = TypeVar("Item", bound=BaseModel)


def run_id(moment: datetime, *parts: object) -> str:
    """The id that Airflow's OpenLineage provider derives: a UUIDv7 of the logical date and a hash."""
    moment = moment.astimezone(UTC)
    digest = sha1((moment.isoformat() + ".".join(map(str, parts))).encode(), usedforsecurity=False).hexdigest()
    number = int(moment.timestamp() * 1000) % (1 << 48) << 80 | int(digest, 16) >> 84
    return str(UUID(int=number & ~(0xF << 76) & ~(3 << 62) | 7 << 76 | 2 << 62))


class Airflow:
    """A client of Airflow's API. It logs in with `user` and `password`, or uses a `token`, and keeps no connection."""

    def __init__(
        self, url: str, namespace: str, user: str | None = None, password: str | None = None, token: str | None = None
    ) -> None:
        self._url, self._namespace = _checked(url), namespace
        self._user, self._password, self._token = user, password, token
        if token and not (token.isascii() and token.isprintable() and " " not in token):
            raise StreamlineageError("the Airflow token holds a space or a character that no token has")

    def read(self, since: int, now: int) -> Schedule:
        # By update, not by end: a run in flight must be listed too, or it would be called unknown.
        window = {"updated_at_gte": format_time(since)}
        with httpx.Client(timeout=_TIMEOUT_SECONDS) as http:
            runs = [self._dag_run(run) for run in self._pages(http, "~/dagRuns", "dag_runs", _ListedDagRun, window)]
            for task in self._pages(http, "~/dagRuns/~/taskInstances", "task_instances", _TaskInstance, window):
                runs += (self._task_run(task, attempt) for attempt in self._tries(http, task))
        # A row that changes while we page may come twice.
        distinct = list({run.run_id: run for run in runs}.values())
        return Schedule(distinct, (since, now), frozenset({self._namespace}), frozenset({"TASK"}))

    def _dag_run(self, run: _ListedDagRun) -> Expected:
        # The id changes each time that the run is cleared, and the API does not say how often that was.
        first_id = run_id(run.logical_date or run.run_after, self._namespace, run.dag_id, 0)
        expected = run.expected(run.dag_run_id, self._namespace, run.dag_id, first_id)
        return expected._replace(scheduler_run_id=run.dag_run_id, reports=not run.end_date or bool(run.start_date))

    def _task_run(self, task: _TaskInstance, attempt: _Try) -> Expected:
        job, number = f"{task.dag_id}.{task.task_id}", attempt.try_number
        label = f"{task.dag_run_id}, try {number}" + (f", map index {task.map_index}" if task.map_index >= 0 else "")
        own_id = run_id(task.logical_date or task.run_after, self._namespace, job, number, task.map_index)
        expected = attempt.expected(label, self._namespace, job, own_id)
        # Events come from the worker. None takes an EmptyOperator, or a task that was skipped or marked beforehand.
        never_ran = attempt.state in ("upstream_failed", "removed") or (expected.outcomes and not attempt.hostname)
        return expected._replace(reports=not never_ran)

    def _tries(self, http: httpx.Client, task: _TaskInstance) -> list[_Try]:
        """Returns each try of a task.

        A cleared task keeps its try number until it runs again, and that try's outcome is only in the history.
        """
        if task.try_number == 0 or (task.try_number == 1 and task.state in ("success", "failed", "running")):
            return [task]
        dag, dag_run, name = (quote(part, safe="") for part in (task.dag_id, task.dag_run_id, task.task_id))
        index = f"/{task.map_index}" if task.map_index >= 0 else ""
        path = f"{dag}/dagRuns/{dag_run}/taskInstances/{name}{index}/tries"
        page = self._get(http, path, {}, if_gone={"task_instances": []})
        by_number: dict[int, _Try] = {task.try_number: task}
        for attempt in self._items(page, "task_instances", _Try):
            known = by_number.get(attempt.try_number)
            if known is None or (attempt.state in _OUTCOMES and known.state not in ("success", "failed")):
                by_number[attempt.try_number] = attempt
        return list(by_number.values())

    def _pages(
        self, http: httpx.Client, path: str, field: str, model: type[Item], filters: Mapping[str, str]
    ) -> Iterator[Item]:
        """Yields the items of every page, by cursor, or by offset where Airflow is too old to know one.

        Airflow may cut `limit`, so a page's size says nothing about the end.
        """
        place: dict[str, str | int] = {"cursor": ""}
        count = 0
        while True:
            page = self._get(http, path, {**filters, "limit": _PAGE, "order_by": "id", **place})
            items = self._items(page, field, model)
            yield from items
            count += len(items)
            if items and page.get("next_cursor") not in (None, place.get("cursor")):
                place = {"cursor": page["next_cursor"]}
            elif items and not place.get("cursor") and count < (page.get("total_entries") or 0):
                place = {"offset": count}
            else:
                return

    def _items(self, page: Mapping[str, Any], field: str, model: type[Item]) -> list[Item]:
        if not isinstance(page.get(field), list):
            raise self._error(f"sent no list of {field}: is this the address of an Airflow 3?")
        try:
            return [model.model_validate(item) for item in page[field]]
        except ValidationError as error:
            raise self._error(f"sent {field} that this release cannot read: {first_problem(error)}") from None

    def _get(
        self, http: httpx.Client, path: str, query: Mapping[str, str | int], if_gone: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        def ask() -> httpx.Response:
            headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
            return self._send(http, "GET", f"/api/v2/dags/{path}", params=query, headers=headers)

        reply = ask() if self._token or not self._user else None
        # An expired token gets 401, and one signed before Airflow changed its key gets 403.
        if reply is None or (self._user and reply.status_code in (401, 403)):
            self._log_in(http)
            reply = ask()
        if reply.status_code in (401, 403):
            raise self._error(f"answered {reply.status_code}: {self._access_advice()}")
        return if_gone if if_gone is not None and reply.status_code == 404 else self._json(reply)

    def _access_advice(self) -> str:
        if self._user:
            return f"give {self._user} the Viewer role, which may read DAG runs and task instances"
        if self._token:
            return "the token has expired, or may not read DAG runs and task instances"
        return "pass --airflow-user, and set STREAMLINEAGE_AIRFLOW_PASSWORD"

    def _log_in(self, http: httpx.Client) -> None:
        reply = self._send(http, "POST", "/auth/token", json={"username": self._user, "password": self._password})
        if reply.status_code in (400, 401, 403):
            raise self._error(f"refused the login of {self._user}: check the user and the password")
        token = self._json(reply).get("access_token")
        if not (isinstance(token, str) and token.isascii()):
            raise self._error("sent no token after the login: is this the address of an Airflow 3?")
        self._token = token

    def _send(self, http: httpx.Client, method: str, path: str, **request: Any) -> httpx.Response:
        try:
            return http.request(method, self._url + path, **request)
        except httpx.TimeoutException:
            raise self._error(f"did not answer within {_TIMEOUT_SECONDS} s") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            # Other errors may quote a header, and so the token.
            cause = error if isinstance(error, httpx.NetworkError) else type(error).__name__
            raise self._error(f"cannot be reached: {cause}") from None

    def _json(self, reply: httpx.Response) -> dict[str, Any]:
        """A reply's JSON. An error never quotes the body, which may repeat the request and its password."""
        answered = f"answered {reply.status_code} to {reply.request.url.path}"
        if reply.is_redirect:
            raise self._error(f"{answered}, a redirect: give the final address, which may begin with https")
        if reply.is_server_error or reply.status_code == 429:
            raise self._error(f"{answered}: try again, or see the log of its API server")
        try:
            if reply.is_success and isinstance(body := reply.json(), dict):
                return body
        except ValueError:
            pass
        raise self._error(f"{answered}, without the JSON of its API: is this the address of an Airflow 3?")

    def _error(self, problem: str) -> StreamlineageError:
        return StreamlineageError(f"Airflow at {self._url} {problem}")


def _checked(url: str) -> str:
    """Checks Airflow's address. An error does not repeat it, since it may hold a password."""
    if "@" in url:
        raise StreamlineageError("the Airflow address holds a login: use --airflow-user and the password's variable")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.query
    except ValueError:
        usable = False
    if not usable:
        raise StreamlineageError("the Airflow address must look like https://airflow.example.com:8080")
    return url.rstrip("/").removesuffix("/api/v2")
