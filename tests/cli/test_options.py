import json
import logging
import os
import sys
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import click
import pytest

from streamlineage.cli.main import main, streamlineage
from streamlineage.cli.options import KAFKA, RULES, Length, Port, option, with_settings
from streamlineage.errors import StreamlineageError
from streamlineage.settings import Settings

ROOT = Path(__file__).parents[2]
PASSWORD = "correct-horse-battery"


def leaves(command, path=()):
    if not isinstance(command, click.Group):
        return [(path, command)]
    return [leaf for name, child in command.commands.items() for leaf in leaves(child, (*path, name))]


FLAGS = [
    pytest.param(path, command, flag, id=" ".join([*path, flag.opts[0]]))
    for path, command in leaves(streamlineage)
    for flag in command.params
    if isinstance(flag, click.Option)
]


@pytest.fixture
def call(monkeypatch, tmp_path, capsys):
    """Runs the real entry point, with one more command, `probe`, that keeps what it is given and talks to nobody."""
    seen = {}

    @click.command()
    @option("--port", type=Port(), default=1)
    @option("--fail", is_flag=True)
    @with_settings(*KAFKA, *RULES, "run_retention", "partitions")
    def probe(settings, port, fail):
        seen.update(settings=settings, port=port)
        if fail:
            logging.getLogger("streamlineage").error("connecting with %s", settings.kafka)
            raise StreamlineageError(f"refused: {settings.kafka}")

    monkeypatch.setitem(streamlineage.commands, "probe", probe)
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("STREAMLINEAGE_")]:
        monkeypatch.delenv(name)

    def run(*arguments, file="", **variables):
        Path("streamlineage.toml").write_bytes(file.encode() if isinstance(file, str) else file)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["streamlineage", *map(str, arguments)])
            for name, text in variables.items():
                patch.setenv(f"STREAMLINEAGE_{name.upper()}", text)
            with pytest.raises(SystemExit) as stop:
                main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code or 0, out=out, err=err, **seen)

    levels = {name: logging.getLogger(name).level for name in ("streamlineage", "streamlineage.librdkafka")}
    yield run
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)


def test_a_flag_wins_over_a_variable_over_the_file_over_the_default(call):
    def given(*flags, **others):
        done = call("probe", *flags, **others)
        return done.settings.prefix, done.port

    file, variables = 'prefix = "file"\nport = 2', {"prefix": "variable", "port": "3"}
    assert given() == ("lineage", 1)
    assert given(file=file) == ("file", 2)
    assert given(file=file, **variables) == ("variable", 3)
    assert given("--prefix", "flag", "--port", 4, file=file, **variables) == ("flag", 4)


def test_a_commands_table_is_for_it_alone_and_yields_to_a_variable(call):
    file = 'prefix = "top"\nport = 2\n[probe]\nprefix = "own"\n[broker]\nport = 3'
    done = call("probe", file=file)
    assert (done.settings.prefix, done.port) == ("own", 2)
    assert call("probe", file=file, prefix="variable").settings.prefix == "variable"


def test_a_file_from_windows_with_hyphens_is_read(call):
    assert call("probe", file='\ufeffrun-retention = "36h"\r\n').settings.run_retention == timedelta(hours=36)


def test_the_example_file_loads_by_flag_or_variable_instead_of_the_default_file(call):
    example = str(ROOT / "examples" / "streamlineage.toml")
    for done in call("probe", "--config", example, file="broken"), call("probe", config=example, file="broken"):
        assert done.status == 0
        assert done.settings.run_retention == timedelta(days=14)


def test_a_pattern_from_a_flag_is_tried_before_the_files(call):
    file = '[keep_edges_for]\n"shop/*" = "2s"\n"*" = "3s"'
    kept = call("probe", "--keep-edges-for", "shop/load=1s", file=file).settings.kept_micros
    assert [kept(job) / 1e6 for job in [("shop", "load"), ("shop", "report"), ("other", "load")]] == [1, 2, 3]


@pytest.mark.parametrize(
    ("arguments", "given", "status", "words"),
    [
        ([], {"file": 'brokres = "x"'}, 1, "streamlineage.toml has the unknown setting brokres; did you mean brokers?"),
        ([], {"file": "[replya]"}, 1, "did you mean replay?"),
        ([], {"file": "[run]\nstrict = true"}, 1, "[run] in streamlineage.toml has the unknown setting strict"),
        ([], {"file": 'config = "other.toml"'}, 1, "unknown setting config"),
        ([], {"file": "\nprefix = lineage"}, 1, "line 2"),
        ([], {"file": 'prefix = "a"'.encode("utf-16")}, 1, "not valid TOML in UTF-8"),
        ([], {"file": "partitions = 0"}, 1, "in streamlineage.toml is wrong: partitions"),
        ([], {"file": "port = 80.5"}, 2, "port in streamlineage.toml is wrong"),
        ([], {"file": "port = [80]"}, 1, "not a list"),
        ([], {"file": "fail = 7"}, 2, "fail in streamlineage.toml is wrong"),
        ([], {"file": 'kafka = "x"'}, 1, "kafka"),
        ([], {"file": '[[names.job_rewrites]]\npattern = "("\nreplacement = ""'}, 1, "names.job_rewrites.0.pattern"),
        ([], {"port": "http"}, 2, "STREAMLINEAGE_PORT is wrong"),
        ([], {"run_retention": "soon"}, 1, "STREAMLINEAGE_RUN_RETENTION is wrong"),
        (["--port", "70000"], {}, 2, "--port is wrong"),
        (["--prefix", "a b"], {}, 1, "a flag is wrong: prefix"),
        (["--keep-edges-for", "load=long"], {}, 1, "not a length of time"),
        (["--config", "gone.toml"], {}, 1, "cannot read the settings file gone.toml"),
        (["--prefx", "a"], {}, 2, "--prefix"),
        (["-X", "isolation.level=read_uncommitted"], {}, 1, "isolation.level, so it cannot be changed"),
        ([], {"kafka_group_id": "mine"}, 1, "group.id, so it cannot be changed"),
        ([], {"file": '[kafka]\nbootstrap.servers = "x"'}, 1, "as --brokers"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(call, arguments, given, status, words):
    done = call("probe", *arguments, **given)
    (line,) = done.err.splitlines()
    assert (done.status, done.out) == (status, "")
    assert line.startswith("error: ")
    assert words in line


def test_kafka_settings_are_merged_by_key(call):
    file = """
        [kafka]
        sasl.username = "file"
        "client.id" = "file"
        "sasl.password" = "file"
        socket.keepalive.enable = true
        [probe.kafka]
        linger.ms = 5
    """
    done = call("probe", "-X", "client.id=a=b", file=file, kafka_client_id="variable", kafka_sasl_password="two words")
    assert done.settings.kafka == {
        "sasl.username": "file",
        "sasl.password": "two words",
        "client.id": "a=b",
        "socket.keepalive.enable": "true",
        "linger.ms": "5",
    }


@pytest.mark.parametrize(
    ("arguments", "given"),
    [
        (["--fail", "-X", f"sasl.password={PASSWORD}"], {}),
        (["--fail", "--log-format", "json"], {"kafka_ssl_key_password": PASSWORD}),
        (["-X", f"sasl.password:{PASSWORD}"], {}),
        (["-X", "group.id=mine"], {"kafka_sasl_password": PASSWORD}),
        ([], {"file": f'[kafka]\n"sasl.password" = {PASSWORD}'}),
        ([], {"file": f'kafka = ["sasl.password={PASSWORD}"]'}),
    ],
)
def test_a_password_is_never_printed(call, arguments, given):
    done = call("probe", *arguments, **given)
    assert done.status == 1
    assert ('"level": "ERROR"' if "json" in arguments else "error: ") in done.err
    assert PASSWORD not in done.out + done.err


def sample_text(flag):
    """A value that the flag accepts, and that is not its default."""
    if flag.is_flag:
        return "true"
    if isinstance(flag.type, click.Choice):
        return next(choice for choice in flag.type.choices if choice != flag.default)
    if isinstance(flag.type, Length):
        return "3"
    special = {"kafka": "client.id=3", "value_format": "avro", "timezone": "Europe/Paris", "fail_under": "0.3"}
    special |= {"avro_schemas": "first", "schema_registry": "http://registry.test", "registry": "timeout=3"}
    return (special | dict.fromkeys(["since", "until"], "2026-01-03T00:00Z")).get(flag.name, "3")


@pytest.mark.parametrize(("path", "command", "flag"), [each for each in FLAGS if each.values[2].name != "config"])
@pytest.mark.slow
def test_every_flag_is_a_variable_and_a_file_key(call, monkeypatch, path, command, flag):
    key, text = flag.opts[0].removeprefix("--").replace("-", "_"), sample_text(flag)
    fields = [parameter.name for parameter in command.params if parameter.name in Settings.model_fields]
    received = []

    @with_settings(*fields)
    def record(settings, **_):
        own = click.get_current_context().params[flag.name]
        received.append(getattr(settings, key) if flag.name in fields else own)

    monkeypatch.setattr(command, "callback", record)
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    start = [*path, *(getattr(argument.type, "choices", "x")[0] for argument in arguments)]
    line = '{}.{} = "{}"'.format(key, *text.split("=")) if "=" in text else f"{key} = {json.dumps(text)}"
    call(*start)
    typed = call(*start, flag.opts[0], *([] if flag.is_flag else [text]))
    call(*start, **{key: text})
    call(*start, file=line)
    call(*start, file=f"[{path[0]}]\n{line}")
    default, given, *others = received
    # A secret is hidden from the help, and refused on a command line.
    assert ("others can read a command line" in typed.err) == flag.hidden
    assert others == [given] * (2 if flag.hidden else 3)
    assert given != default


@pytest.mark.parametrize(("path", "command"), leaves(streamlineage), ids=lambda each: getattr(each, "name", ""))
def test_help_explains_every_flag(call, path, command):
    done = call(*path, "--help", file="broken")
    assert done.status == 0
    for flag in command.params:
        if isinstance(flag, click.Option):
            assert flag.help
            assert flag.hidden or flag.opts[0] in done.out
