"""Two companies that differ only in what an analyst may not know. Every hidden name and secret holds `SECRET`."""

from streamlineage.access.keys import hash_of
from tests.support.events import (
    SCHEDULER,
    WAREHOUSE,
    at,
    complete,
    dataset,
    dataset_event,
    described,
    fail,
    input_field,
    job_event,
    parent_run,
    start,
    transformation,
)

SECRET = "payroll"
VAULT = f"db://{SECRET}-vault"
TABLE, COPY, FORMER, LINK = (f"hr.{SECRET}{end}" for end in ("", "_copy", "_old", "_link"))
JOB, PIPELINE = f"hr.{SECRET}_load", f"hr.{SECRET}_dag"
ROLES = {
    "denying": {"details": "*", "hide": ["HR.*", "db://*-vault"], "hide_details": "crm.*"},
    "listing": {"details": "shop.*", "exists": "crm.*"},
    "admin": {"details": "*", "metrics": True},
    "engine": {"push": True},
}
RESTRICTED = "denying", "listing"
ACCESS = {"roles": ROLES, "keys": {role: {"role": role, "hash": hash_of(f"slk_{role}")} for role in ROLES}}


def history(secrets):
    """Without secrets, the hidden things are absent, and only free text still names one, which is another."""

    def only(*things):
        return list(things) if secrets else []

    named = TABLE if secrets else "hr.bonus"
    said, sealed = f"Joined with {named} nightly", SECRET if secrets else "other"
    tag = {"key": "source", "value": named}
    governance = {"terms": [named], "status": "deprecated", "statusNote": said, "access": said}
    job_facets = {
        "documentation": {"description": said},
        "ownership": {"owners": [{"name": "team:shop", "type": "TEAM"}, {"name": named, "type": "STEWARD"}]},
        "tags": {"tags": [tag]},
        "sourceCodeLocation": {"type": "git", "url": "https://example.com/" + named, "path": named, "version": "1"},
        "streamlineage_governance": governance,
    }
    orders = described(
        "shop.orders",
        text=said,
        owners=["team:shop"],
        tags=[("pii", "true", "email"), ("source", named, "email"), ("classification", named, None)],
        links=[(WAREHOUSE, "shop.orders_link"), *only((WAREHOUSE, LINK))],
        checks=[(f"matches {named}", "email", False)],
        rows=3,
        version="7",
        columns={
            "email": [
                input_field("shop.carts", "email", transformation("DIRECT", "IDENTITY", False)),
                *only(input_field(TABLE, f"{SECRET}_email"), input_field("crm.people", f"{SECRET}_mail")),
            ],
            **dict(only(("total", [input_field(TABLE, "amount")]))),
        },
        facets={
            "schema": {"fields": [{"name": "email", "type": "text", "description": said}, {"name": "total"}]},
            "streamlineage_governance": governance | {"columns": [{"name": "email", "description": said}]},
        },
    )
    people = described(
        "crm.people",
        text=sealed,
        owners=[sealed],
        tags=[("pii", sealed, None)],
        schema=[sealed],
        version=sealed,
        rows=len(sealed),
    )
    table = described(
        TABLE, owners=[f"{SECRET}-team"], tags=[("pii", "true", "amount")], checks=[(SECRET, None, False)]
    )
    load = {"job": "shop.load", "job_facets": job_facets, "producer": f"https://example.com/{named}"}
    load |= {"inputs": ["shop.carts", people, *only(table)], "outputs": [orders, *only(COPY)]}
    if secrets:
        load |= {"parent": parent_run(f"{SECRET}-run", PIPELINE), "root": parent_run(f"{SECRET}-top", PIPELINE)}
    mapped = {"job": "shop.copy", "parent": parent_run("p1", "shop.dag"), "root": parent_run("p1", "shop.dag")}
    reported = ["shop.orders", *only(COPY)]
    paired = {"namespace": WAREHOUSE, "name": "shop.kpi", "inputs": [dataset(name) for name in reported]}
    pairs = {"lineage": {"entries": [paired]}}
    signed = {"by": named, "reason": said}
    subjects = [
        {"runId": "r0"},
        {"producer": f"https://example.com/{named}", "since": at(-9), "until": at(-8)},
        *({"dataset": dataset(name), "until": at(-8)} for name in ("shop.carts", *only(TABLE))),
    ]
    denied = [
        {"read": dataset(name), "write": dataset("shop.orders"), "column": "total", "sourceColumn": "id", **signed}
        for name in ("shop.carts", *only(TABLE))
    ]
    of_dbt = {"jobType": {"integration": "DBT", "jobType": "MODEL", "processingType": "BATCH"}}
    retracted = {"streamlineage_retraction": {"subjects": subjects, **signed}}
    days = [-1440 * day for day in range(8, 0, -1)]
    nightly = {"job": "shop.nightly", "inputs": only(TABLE)}
    expecting = {"streamlineage_governance": {"expectEvery": "1m"}}
    return [
        *(complete(f"d{day}", day - 1440, **nightly, outputs=["shop.daily"]) for day in days),
        *(dataset_event(dataset(name, facets=expecting), -3) for name in ("shop.us", "crm.people", *only(COPY))),
        fail("f1", 4, job="shop.fix", outputs=only(COPY)),
        complete("f0", -4, job="shop.fix", outputs=["shop.fixed"]),
        job_event(-2, job="shop.load", job_facets=retracted),
        job_event(-1, job="shop.load", method="manual", job_facets={"streamlineage_denied": {"denied": denied}}),
        start("r1", 0, **load),
        complete("r1", 1, **load, tags=[("source", named)], query_id=named),
        fail("r2", 2, **load, error=f'relation "{named}" is locked'),
        complete("m1", 3, **mapped, inputs=["shop.orders", *only(TABLE)], outputs=["shop.eu"]),
        complete("m2", 3, **mapped, inputs=["shop.carts"], outputs=["shop.us"]),
        job_event(4, job="shop.report", method="manifest", inputs=reported, outputs=["shop.kpi"], job_facets=pairs),
        complete(f"{sealed}-1", 5, job="crm.sync", inputs=only("shop.eu"), outputs=["shop.carts"], code_version=sealed),
        complete("n1", 6, job="shop.rename", outputs=[described("shop.new", renamed_from="shop.old")]),
        job_event(7, job="shop.dw.kept", job_facets=of_dbt, outputs=["shop.carts", *only(COPY)]),
        dataset_event(described("shop.kpi", renamed_from=FORMER) if secrets else described("shop.kpi"), 7),
        *only(
            complete("h1", 8, job=JOB, inputs=["shop.orders", "shop.us"], outputs=[table, "shop.kpi", "crm.people"]),
            job_event(8, job=JOB, method="manifest", inputs=[COPY], outputs=[TABLE]),
            fail("h2", 9, job=JOB, inputs=[TABLE, "shop.eu"], error=SECRET),
            job_event(9, job=f"hr.dw.{SECRET}", job_facets=of_dbt, inputs=["shop.eu"], outputs=[TABLE]),
            start("h3", 9, job=JOB),
            # They would change a visible table's rhythm, last update and last failure.
            *(complete(f"h{day}", day + 700, job=f"{JOB}_too", outputs=["shop.daily"]) for day in days),
            fail("h7", 9, job=f"{JOB}_too", outputs=["shop.daily"], error=SECRET),
            complete("h8", 9, job=f"{JOB}_again", outputs=["shop.fixed", "shop.orders"]),
            complete("h4", 9, job=JOB, namespace=f"{SECRET}-{SCHEDULER}", outputs=[dataset("plain", VAULT)]),
            b"not json: " + TABLE.encode(),
            complete("h5", "no time", job=JOB),
        ),
    ]


def news(secrets):
    """What happens while a change stream is open. The last event is visible, and adds `shop.last`."""
    hidden = [
        complete("h6", 20, job=JOB, inputs=["shop.eu"], outputs=[COPY, "shop.us"]),
        complete("r1", 1, job="shop.load", inputs=[FORMER], producer=None, spec_version=None),
        dataset_event(described("crm.people", text=f"more {SECRET}"), 21),
        dataset_event(dataset(TABLE, operation="DROP"), 22),
    ]
    return [
        *(hidden if secrets else []),
        complete("m3", 23, job="shop.copy", inputs=["shop.carts"], outputs=["shop.eu"]),
        job_event(24, job="shop.report", method="manifest", outputs=["shop.last"]),
    ]
