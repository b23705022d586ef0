"""Real engines' events, and beside them the cases in which a page is tempted to mislead."""

from tests.support.events import complete, dataset, described, fail, input_field, job_event, parent_run, start
from tests.support.events import transformation as how
from tests.support.installation import DATA

LONG_ERROR = "It began here.\n" + "  at a frame of the stack\n" * 400 + "password=hunter2\nCaused by: the disk is full"
FORMULA = '=HYPERLINK("x"), and more'
COPIED, HASHED = how("DIRECT", "IDENTITY", False), how("DIRECT", "TRANSFORMATION", True)


def events():
    files = "airflow-shop", "spark-failed"
    both = {column: [input_field("spring", column, COPIED)] for column in ("rare", "common")}
    return [
        *(line for name in files for line in (DATA / f"engines/{name}.jsonl").read_bytes().splitlines()),
        _step("hash", "crm", "email", "hashed", HASHED),
        _step("share", "hashed", "email", "shared", COPIED),
        _step("resell", "shared", "email", "resold", COPIED),
        _step("dump", "crm", "email", "dumped", COPIED),
        _step("vague", "crm", "email", "unsure", how("DIRECT")),
        _step("pass_on", "unsure", "email", "passed_on", COPIED),
        complete("r", job="fill", inputs=["spring"], outputs=[dataset("hub", columns=both)]),
        *(_step(f"reader_{n}", "hub", "common" if n else "rare", f"mart_{n}", COPIED) for n in range(53)),
        *_mapped_task(),
        complete("w1", 0, job="moving", outputs=["left_behind"]),
        complete("w2", 5, job="moving", outputs=["Café Zürich", FORMULA]),
        start("s", job="silent"),
        fail("e", job="wordy", error=LONG_ERROR),
        complete("i", job="typed", inputs=["staged"], outputs=[described("kept", owners=["team:other"])]),
        job_event(job="guessed", method="inferred", inputs=["kept"], outputs=["maybe"]),
    ]


def _step(job, source, column, target, kind):
    output = dataset(target, columns={column: [input_field(source, column, kind)]})
    return complete("r", job=job, inputs=[source], outputs=[output])


def _mapped_task():
    """The second night's copy of `us` fails while the others go on. Its pipeline never reports."""
    owned = {"ownership": {"owners": [{"name": "team:copy"}]}}
    for night, regions in enumerate([("eu", "us"), ("us", "eu")]):
        for place, region in enumerate(regions):
            run = {"job": "nightly.copy", "parent": parent_run(f"night-{night}", "nightly"), "job_facets": owned}
            run |= {"inputs": [f"in_{region}"], "outputs": [f"out_{region}"]}
            end = fail if (night, region) == (1, "us") else complete
            yield start(f"{region}-{night}", 100 * night, **run)
            yield end(f"{region}-{night}", 100 * night + place + 1, **run)
