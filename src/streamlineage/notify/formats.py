"""A notification as the body and headers of a request."""

import base64
import hmac
import html
import re
from typing import Any

import orjson

from streamlineage.decisions.late.wording import describe_cause
from streamlineage.notify.config import Receiver

_LISTED_IN_SLACK = 10
_NAME_CHARACTERS = 200
_MENTION = re.compile(r"(?<![A-Za-z0-9])@")


def request_for(receiver: Receiver, id: str, body: bytes, now_seconds: int) -> tuple[bytes, dict[str, str]]:
    """Returns the body and the Standard Webhooks headers of one attempt.

    The time is the attempt's, so a late retry is not stale.
    """
    headers = {"content-type": "application/json", "webhook-id": id, "webhook-timestamp": str(now_seconds)}
    if receiver.format == "slack":
        body = orjson.dumps(slack_message(orjson.loads(body)))
    elif receiver.format == "signed":
        digest = hmac.digest(receiver.key, f"{id}.{now_seconds}.".encode() + body, "sha256")
        headers["webhook-signature"] = "v1," + base64.b64encode(digest).decode()
    return body, headers


def slack_message(notification: dict[str, Any]) -> dict[str, Any]:
    data = notification["data"]
    downstream = data["downstream"]
    reach = _some([f"{node['type']} {_name(node)}" for node in downstream["nodes"]], downstream["count"])
    lines = _summary(notification["type"], data)
    if notification["type"] == "late.raised":
        lines.append(f"Holds up: {reach}")
    elif notification["type"] not in ("graph.rebuilt", "late.cleared"):
        lines.append(f"Downstream: {reach or 'nothing known'}")
    # Slack's links and mentions all begin with `<`. Its imitators also act on a bare @name.
    text = _MENTION.sub("@\u200b", html.escape("\n".join(lines), quote=False))
    return {"text": text, "mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}


def _summary(kind: str, data: dict[str, Any]) -> list[str]:
    if kind == "run.failed":
        run = data["run"]
        retried = ", and was retried" if run["retried"] else ""
        error = [f"Error: {_plain(run['error'])}"] if run["error"] else []
        # A notification that an earlier release queued has no reason.
        why = [f"Known because: {_plain(reason)}"] if (reason := run.get("outcome_reason")) and not error else []
        return [f"Run {_plain(run['run_id'])} of {_name(data['job'])} failed{retried}", *error, *why]
    if kind == "late.raised":
        cause = data["cause"]
        said = {"Error": cause["error"], "Owners": ", ".join(cause["owners"])}
        remarks = [f"{label}: {_plain(text)}" for label, text in said.items() if text]
        return [f"Late data: {describe_cause(cause, _name, _plain)}", *remarks]
    if kind == "late.cleared":
        job, dataset = _name(data["cause"]["job"]), _name(data["cause"]["dataset"])
        if updated := data["updated_at"]:
            return [f"No longer late: what {job} held up. {dataset} was written at {updated[:19]}Z"]
        return [f"No longer judged late: what {job} held up. But no write of {dataset} is known since"]
    if kind == "graph.rebuilt":
        return ["The graph was rebuilt. Edges: {edges_added} added, {edges_removed} removed".format(**data["rebuild"])]
    if kind == "dataset.dropped":
        return [f"Dataset {_name(data['dataset'])} was dropped"]
    if kind == "schema.changed":
        changes = [
            f"Columns {how}: {_some(list(map(_column, columns)), len(columns))}"
            for how, columns in data["columns"].items()
            if columns
        ]
        return [f"The schema of {_name(data['dataset'])} changed", *changes]
    edge = data["edge"]
    job, dataset = (edge["target"], edge["source"]) if edge["kind"] == "read" else (edge["source"], edge["target"])
    return [f"Job {_name(job)} {'now' if kind == 'edge.added' else 'no longer'} {edge['kind']}s {_name(dataset)}"]


def _column(column: dict[str, str]) -> str:
    retyped = f" ({_plain(column['from'])} to {_plain(column['to'])})" if "from" in column else ""
    return _plain(column["name"]) + retyped


def _some(items: list[str], count: int) -> str:
    shown = items[:_LISTED_IN_SLACK]
    return ", ".join(shown) + (f" and {count - len(shown)} more" if count > len(shown) else "")


def _name(node: dict[str, str]) -> str:
    return f"{_plain(node['name'])} ({_plain(node['namespace'])})"


def _plain(text: str) -> str:
    """Returns text cut short and on one line, so that a name cannot pass for a line of ours."""
    shown = "".join(character if character.isprintable() else " " for character in text[:_NAME_CHARACTERS])
    return shown + ("…" if len(text) > _NAME_CHARACTERS else "")
