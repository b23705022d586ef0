"""Commands that measure how many edges are true."""

import sys
from pathlib import Path

import click

from streamlineage.cli.options import format_option, option, with_settings
from streamlineage.cli.output import counted, note, print_json_lines, print_table
from streamlineage.cli.sources import SOURCE, from_option, open_records
from streamlineage.errors import StreamlineageError
from streamlineage.health.audit.sampling import Score, draw_sample, score_verdicts
from streamlineage.health.audit.sheet import read_marks, write_sheet
from streamlineage.settings import Settings


@click.group(short_help="Measure how many edges are true, from a sample.")
def audit() -> None:
    """Measure how many edges are true, from a sample that their owners mark."""


@audit.command()
@option("--size", type=click.IntRange(1), metavar="N", default=50, show_default=True, help="Edges of each method.")
@option("--seed", type=int, metavar="N", default=0, show_default=True, help="The same seed draws the same edges.")
@option("--output", type=click.Path(path_type=Path), metavar="FILE", help="A new file.  [default: standard output]")
@from_option
@with_settings(*SOURCE)
def sample(settings: Settings, size: int, seed: int, output: Path | None, files: tuple[str, ...]) -> None:
    """Draw random edges of each capture method into a CSV file, with their evidence and an empty verdict."""
    drawn = draw_sample(open_records(settings, files, ["edges"])("edges"), size, seed)
    if not drawn.claims:
        raise StreamlineageError("the graph has no edges to sample")
    if output is None or str(output) == "-":
        write_sheet(sys.stdout, drawn.claims)
    else:
        try:
            with output.open("x", encoding="utf-8-sig", newline="") as file:
                write_sheet(file, drawn.claims)
        except FileExistsError:
            raise StreamlineageError(f"{output} exists, and may hold verdicts: choose another name") from None
        except OSError as error:
            raise StreamlineageError(f"cannot write {output}: {error.strerror}") from None
    shares = ", ".join(f"{min(size, count):,} of {count:,} {method}" for method, count in drawn.population.items())
    note(f"drew {shares} with seed {seed}")
    note("write yes or no under `verdict`, then run `streamlineage audit score FILE`")


@audit.command()
@click.argument("sheets", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@format_option()
@with_settings()
def score(_: Settings, sheets: tuple[Path, ...], format: str) -> None:
    """Read marked samples, and print each capture method's precision with its 95% confidence interval."""
    marks = read_marks(sheets)
    scores = score_verdicts(marks.verdicts)
    if all(score.precision is None for score in scores):
        raise StreamlineageError(f"no edge is marked in {', '.join(map(str, sheets))}: write yes or no under `verdict`")
    if format == "table":
        print_table(["method", "correct", "wrong", "unmarked", "precision", "95% interval"], map(_cells, scores))
    else:
        print_json_lines(score._asdict() for score in scores)
    if marks.ticks:
        note(f"{counted(marks.ticks, 'edge')} marked x counted as correct; a wrong edge needs a no")


def _cells(score: Score) -> list[object]:
    if score.precision is None:
        return [*score[:4], "", ""]
    return [*score[:4], f"{score.precision:.1%}", f"{score.low:.1%} to {score.high:.1%}"]
