"""`diff`, `history` and `--at` on a large graph. The records are written straight to the topics."""

import statistics
import time

from benchmarks.rig import report
from streamlineage.kafka.history import writable_history
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import ensure_topics
from streamlineage.processor.replay import Replay
from streamlineage.records.keys import CHANGES, to_json
from streamlineage.records.times import format_time, now_micros
from streamlineage.settings import Settings
from tests.support.events import at, complete, encode

JOBS, CHAIN, DAYS = 250_000, 1000, 400
"""Each job writes a table from the three before it, in chains of a thousand. They are added evenly over the days."""
DAY_MICROS = 24 * 3600 * 1_000_000
MOST_SECONDS, ROUNDS = 2, 5


def history(rig):
    """The commands, as processes, on 1,000,000 edges and as many changes over 400 days."""
    with rig.installation() as lineage:
        lineage.environment["STREAMLINEAGE_CACHE_DIR"] = str(lineage.directory / "cache")
        _write(lineage)
        began = time.monotonic()
        lineage.command("diff", "--since", "1h", timeout=3600)
        report("the first command, which fills the cache", f"{time.monotonic() - began:.0f} s")
        last = f"table_{JOBS - 1}"
        for *question, is_bound in (
            ("diff", "--since", "1d", True),
            ("diff", "--since", "7d", False),
            ("diff", "--since", f"{DAYS}d", last, True),
            ("history", last, True),
            ("upstream", "--at", "1d", f"table_{JOBS - CHAIN - 1}", False),
        ):
            seconds = []
            for _ in range(ROUNDS):
                began = time.monotonic()
                lines = lineage.command(*question, "--format", "jsonl").stdout.count("\n")
                seconds.append(time.monotonic() - began)
            if not lines:
                raise SystemExit(f"{' '.join(question)} printed nothing")
            median = statistics.median(seconds)
            target = (f"under {MOST_SECONDS} s", median < MOST_SECONDS) if is_bound else ()
            report(f"{' '.join(question)}: {lines:,} rows", f"{median:.2f} s", *target)


def _write(lineage):
    """Writes for each job the records of one real run, with other names and times in them."""
    writable_history(lineage.settings)
    ensure_topics(lineage.settings)
    event = complete("<run>", job="<job>", inputs=["<1>", "<2>", "<3>"], outputs=["<0>"])
    outputs = Replay(Settings(), [CHANGES]).apply(encode(event))
    model = [(each.topic, each.key, to_json(each.value)) for each in outputs if each.topic in ("edges", CHANGES)]
    now = now_micros()
    with Publisher(lineage.cluster) as publisher:
        for number in range(JOBS):
            when = format_time(now - (JOBS - number) * DAYS * DAY_MICROS // JOBS)
            words = {"<run>": f"run_{number}", "<job>": f"build_{number}", at(0): when}
            for back in range(4):
                words[f"<{back}>"] = f"table_{number - back}" if back <= number % CHAIN else f"source_{number - back}"
            for topic, key, value in model:
                for word, text in words.items():
                    key, value = key.replace(word.encode(), text.encode()), value.replace(word.encode(), text.encode())
                publisher.send(lineage.cluster.topic(topic), value, "the benchmark", key=key)
