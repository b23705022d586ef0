"""`check dbt` and `check sql`."""

import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click
import msgspec

from streamlineage.cli.check_report import markdown, print_report
from streamlineage.cli.decisions import AFFECTED_STATUS, activity_in, print_answer, skip_runs_option
from streamlineage.cli.options import format_option, option, with_settings
from streamlineage.cli.remote import ask_server, server_option
from streamlineage.cli.sources import SOURCE, from_option, open_graph
from streamlineage.cli.sql_options import require_sql_options, sql_options
from streamlineage.cli.traverse import exclude_option
from streamlineage.decisions.check.proposal import Proposal
from streamlineage.decisions.check.results import BranchChange, CheckSubject
from streamlineage.decisions.results import Answer
from streamlineage.errors import MissingExtraError
from streamlineage.harvest.namespaces import without_login
from streamlineage.settings import Settings

_FAILING = {"certain": ("certain",), "possible": ("certain", "possible")}


def _checker(propose: Callable[..., Proposal]) -> Callable[..., None]:
    """Makes the body of a command from a function that reads a branch."""

    @option(
        "--fail-on",
        type=click.Choice(list(_FAILING)),
        default="certain",
        show_default=True,
        help=f"Exit with {AFFECTED_STATUS} if something is known to break or, with `possible`, if it may.",
    )
    @exclude_option
    @skip_runs_option
    @server_option
    @from_option
    @format_option("table", "markdown", "json", "jsonl")
    @with_settings(*SOURCE)
    @wraps(propose)
    def run(
        settings: Settings,
        fail_on: str,
        exclude: tuple[str, ...],
        skip_runs: bool,
        server: str | None,
        files: tuple[str, ...],
        format: str,
        production: tuple[str, ...] = (),
        **own: Any,
    ) -> None:
        from streamlineage.decisions.check.answer import check as check_branch

        own |= {flag: without_login(text) for flag, text in own.items() if flag.endswith("namespace") and text}
        proposal = propose(**own)
        answer: Answer[CheckSubject, BranchChange]
        if server:
            asked = {"production": production, "exclude": exclude}
            answer = ask_server(server, "check", asked, msgspec.json.encode(proposal))
        else:
            graph = open_graph(settings, files, runs=not skip_runs)
            activity = None if skip_runs else activity_in(graph)
            answer = check_branch(graph, proposal, production=production, exclude=exclude, activity=activity)
        if format == "markdown":
            click.echo(markdown(answer))
        elif format == "table":
            print_report(answer)
        else:
            print_answer(answer, {}, format, "")
        is_unread = fail_on == "possible" and any(spot["kind"] == "not_understood" for spot in answer["blind_spots"])
        if is_unread or any(row["breaks"] in _FAILING[fail_on] for row in answer["rows"]):
            sys.exit(AFFECTED_STATUS)

    return run


@click.command(short_help="Print what a branch of a dbt project would break.")
@click.argument("path", metavar="[TARGET_DIR]", type=click.Path(path_type=Path), default=".")
@option(
    "--production",
    metavar="PATTERN",
    multiple=True,
    help="The project's tables in production, where the graph has several targets. May be repeated.",
)
@option("--namespace", help="The datasets' namespace, such as postgres://db:5432.  [default: from profiles.yml]")
@option("--profiles-dir", metavar="DIR", help="The folder of profiles.yml.  [default: as dbt finds it]")
@option("--profile", metavar="NAME", help="The profile.  [default: the one that dbt was run with]")
@option("--target", metavar="NAME", help="The profile's target.  [default: the one that dbt was run with]")
@option("--dialect", metavar="NAME", help="The SQL dialect, as sqlglot names it.  [default: the adapter's]")
@_checker
def dbt(
    path: Path,
    namespace: str | None,
    profiles_dir: str | None,
    profile: str | None,
    target: str | None,
    dialect: str | None,
) -> Proposal:
    """Print what a branch of a dbt project would break.

    TARGET_DIR holds the branch's manifest.json, from `dbt compile` or `dbt docs generate`. The project's folder will
    do, and is the default. The branch may be compiled for any target: its models are found in the graph by their ids.
    """
    try:
        from streamlineage.harvest.dbt.artifacts import Arguments
        from streamlineage.harvest.dbt.branch import propose_dbt
    except ModuleNotFoundError as error:
        raise MissingExtraError("check dbt", "dbt") from error
    return propose_dbt(path, Arguments(target, profile, profiles_dir), namespace, dialect)


@click.command(short_help="Print what SQL files would break.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@sql_options("The datasets' namespace in production", "Other tables' columns")
@_checker
def sql(paths: tuple[str, ...], **flags: Any) -> Proposal:
    """Print what SQL files would break: migrations, views, or the scripts that build tables.

    PATH is a script, a folder of them, or - for standard input. Nothing is run. The files count in the order given,
    and those of a folder in the order of their paths. The flags that name things are those of `harvest sql`.
    """
    from streamlineage.harvest.sql.branch import propose_sql
    from streamlineage.harvest.sql.harvest import Options

    require_sql_options(flags)
    return propose_sql(paths, Options(**flags, input_format="sql"))


@click.group(commands=[dbt, sql])
def check() -> None:
    """Print what a branch would break, in any engine.

    It compares dbt models or SQL files with the graph, and publishes nothing.
    """
