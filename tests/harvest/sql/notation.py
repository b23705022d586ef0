"""Lineage as short lines, such as `h < t.a TRANSFORMATION masked`, so that a test can state all of it."""

from streamlineage.harvest.sql.harvest import Options, harvest_sql

NAMESPACE = "postgres://db:5432"
_MASKING = {True: " masked", False: "", None: " perhaps masked"}


def short(name):
    """Without the database and schema that tests use by default."""
    text = name[1] if name[0] == NAMESPACE else f"{name[0]} {name[1]}"
    for prefix in ("shop.", "public.", "main.", "dbo.", "default.", "SHOP.", "PUBLIC."):
        text = text.removeprefix(prefix)
    return text


def lines(lineage, prefix=""):
    return {
        f"{prefix}{column} < {short(dataset)}.{field} {step.subtype}{_MASKING[step.masking]}"
        + " inferred" * (step.type == "INFERRED")
        for column, inputs in lineage.items()
        for (dataset, field), steps in inputs.items()
        for step in steps
    }


def expected(text):
    return {line.strip() for line in text.split(";") if line.strip()}


class Harvest:
    def __init__(self, *paths, dialect="postgres", database="shop", **options):
        self.findings = harvest_sql([str(path) for path in paths], Options(NAMESPACE, dialect, database, **options))
        self.jobs = {name[1]: job for each in self.findings for name, job in each.jobs.items()}
        self.unknown = [unknown for each in self.findings for unknown in each.unknown]
        self.unknown_lines = [int(where.rpartition(":")[2]) for where, _ in self.unknown if ":" in where]
        outputs = [output for job in self.jobs.values() for output in job.outputs.items()]
        self.columns = {line for name, lineage in outputs for line in lines(lineage, short(name) + ".")}
        self.edges = {
            name: (" ".join(sorted(map(short, job.inputs))) + " > " + " ".join(sorted(map(short, job.outputs)))).strip()
            for name, job in self.jobs.items()
        }
