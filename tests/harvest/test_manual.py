import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from streamlineage.cli.main import streamlineage
from streamlineage.errors import StreamlineageError
from streamlineage.harvest.findings import FoundOwner, FoundTag, SqlTransformation
from streamlineage.harvest.manual.file import read_manual
from streamlineage.reading.naming.names import NameSettings

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "manual.yaml"
TABLE = "datasets:\n  db://h/t:\n"
JOB = "jobs:\n  n/j:\n    reads: [db://h/orders, db://h/b]\n    writes: db://h/out\n    column_lineage:\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text):
        Path("m.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_manual(Path("m.yaml"), NameSettings())

    return read


def run(*arguments, input=None):
    return CliRunner().invoke(streamlineage, [str(each) for each in arguments], input=input)


@pytest.fixture(scope="module")
def ask():
    """Runs a command over the example's events."""
    events = run("harvest", "manual", EXAMPLE, "--dry-run")
    assert events.exit_code == 0, events.output

    def ask(*arguments):
        result = run(*arguments, "--from", "-", input=events.stdout)
        assert result.exit_code == 0, result.output
        return result.stdout

    return ask


def test_show_prints_what_the_example_says(ask):
    assert ask("show", "shop.public.customers").splitlines()[1:11] == [
        "status       certified: Checked against billing every quarter.",
        "description  One row for each person who has opened an account.",
        "owners       team:shop",
        "stewards     team:privacy",
        "classified   confidential",
        "terms        Customer",
        "access       Ask in #data-access for the role shop_reader.",
        "last used    never seen",
        "columns      email  classification=pii  [Contact details]  Where receipts go.",
        "             id  Never reused, even after an account is closed.",
    ]


@pytest.mark.parametrize(
    ("word", "name", "field"),
    [
        ("privacy", "customers", "steward"),
        ("details", "customers", "term"),
        ("receipts", "customers", "description"),
        ("pii", "customers", "tag"),
        ("deprecated", "customers_2019", "status"),
    ],
)
def test_search_finds_what_the_example_says(ask, word, name, field):
    [row] = map(json.loads, ask("search", word, "--format", "jsonl").splitlines())
    assert (row["name"], row["matches"][0]["field"]) == (f"shop.public.{name}", field)


def test_copies_follows_a_classification_along_manual_column_lineage(ask):
    rows = json.loads(ask("copies", "--tag", "pii", "--format", "json"))["rows"]
    assert [(row["name"], row["column"], row["relation"]) for row in rows[:2]] == [
        ("shop.public.customers", "email", "tagged"),
        ("top-customers", "contact", "copy"),
    ]


def test_every_file_in_the_manual_is_valid(read):
    files = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/send/harvest/manual.md").read_text(), re.DOTALL)
    assert files
    for text in files:
        findings = read(text)
        assert findings.datasets or findings.jobs


def test_every_value_is_the_text_that_was_typed(read):
    found = read(TABLE + "    terms: [no, 1.10, 2026-01-05, 010, 12:30, 'null']\n    columns: {on: {tags: {pii: No}}}")
    assert found.datasets["db://h", "t"].governance.terms == ["no", "1.10", "2026-01-05", "010", "12:30", "null"]
    assert found.datasets["db://h", "t"].tags == [FoundTag("pii", "No", "on")]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: f"---\n{text}\n\n---\n",
        lambda text: text.replace("pii", "\uff50ii"),
        lambda text: text.replace("owner:", "Owner:").replace("status: certified", "STATUS: Certified"),
        lambda text: text.replace(
            "    type: spreadsheet\n", "    type: spreadsheet  # x\n    steward:\n    access: ~\n"
        ),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, change):
    assert read(change(EXAMPLE.read_text())) == read(EXAMPLE.read_text())


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("s3://lake/raw/day", ("s3://lake", "raw/day")),
        ("bigquery/p.d.t", ("bigquery", "p.d.t")),
        ("file//data/x.csv", ("file", "/data/x.csv")),
        ("abfss://box@acme/x", ("abfss://box@acme", "x")),
        ("duck/main.t", ("duckdb:///data/shop.db", "main.t")),
    ],
)
def test_a_name_is_split_after_its_namespace(read, text, name):
    assert list(read(f"namespaces: {{duck: 'duckdb:///data/shop.db'}}\ndatasets:\n  {text}:").datasets) == [name]


def test_entries_share_fields_through_anchors(read):
    text = "templates:\n  a: &a {owner: x, steward: y}\n" + TABLE + "    owner: z\n    <<: *a"
    assert read(text).datasets["db://h", "t"].owners == [FoundOwner("z"), FoundOwner("y", "STEWARD")]


def test_how_a_column_is_made_is_never_guessed(read):
    columns = "{a: x, b: [{column: x, masked: yes}, {column: y, how: Join}]}"
    text = f"jobs:\n  n/j:\n    reads: d/i\n    writes: d/o\n    column_lineage:\n      d/o: {columns}"
    x, y = (("d", "i"), "x"), (("d", "i"), "y")
    assert read(text).jobs["n", "j"].outputs["d", "o"] == {
        "a": {x: set()},
        "b": {x: {SqlTransformation("DIRECT", "TRANSFORMATION", True)}, y: {SqlTransformation("INDIRECT", "JOIN")}},
    }


BOMB = "templates:\n  - &a0 [x, x]\n" + "".join(f"  - &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
MISTAKES = [
    (TABLE + "    stewart: x", ":3: datasets > db://h/t > stewart: unknown field: did you mean steward?"),
    (TABLE + "    description: x", ":3: datasets > db://h/t > description: unknown field: did you mean definition?"),
    (TABLE + "    columns:\n      a:\n        term:", ":5: datasets > db://h/t > columns > a > term: unknown field"),
    (
        TABLE + "    Status: certifed",
        ":3: datasets > db://h/t > Status: 'certifed' is not known: did you mean certified",
    ),
    (TABLE + "    expect_every: 24", ":3: datasets > db://h/t > expect_every: '24' is not a minute or more"),
    (TABLE + "    expect_every: 1M", ":3: datasets > db://h/t > expect_every: '1M' could mean minutes or months"),
    (TABLE + "    status_note: x", ":3: datasets > db://h/t > status_note: needs a status"),
    (TABLE + "    owner: a\n    owner: b", ":4: datasets > db://h/t > owner: given twice: also on line 3"),
    (TABLE + "    owner: a\n    Owner: b", ":2: datasets > db://h/t: owner is given twice"),
    (TABLE + "  DB://H/t:", ":3: datasets > DB://H/t: given twice: db://h/t is the same name"),
    (
        TABLE + "    owner:\n    - a\n    - team: b",
        ":5: datasets > db://h/t > owner > item 2: expected text, found keys",
    ),
    (TABLE + "    owner: ''", ":3: datasets > db://h/t > owner: is empty"),
    (TABLE + "    access: " + "x" * 10_001, ":3: datasets > db://h/t > access: 10,001 characters is past the limit"),
    (TABLE + "    access: Ask in #data", ":3: datasets > db://h/t > access: YAML drops the text from # on"),
    (TABLE + "    owner: #data", ":3: datasets > db://h/t > owner: YAML drops the text from # on"),
    (TABLE + "    owner: @shop", ":3: not YAML"),
    (TABLE + "\towner: x", "indent with spaces, not tabs"),
    (
        TABLE + "    classification: pii, gdpr",
        ":3: datasets > db://h/t > classification: 'pii, gdpr' is no single label",
    ),
    (TABLE + "    owner: é\x07", ":3: not YAML: it holds the control character U+0007"),
    (TABLE + "    owner: !env TEAM", ":3: datasets > db://h/t > owner: YAML tags are not read"),
    (TABLE + "    terms: &a [*a]", ":3: datasets > db://h/t > terms > item 1: *a is no anchor"),
    (TABLE + "---\njobs: {}", ":3: a second document"),
    ("datasets:\n  - db://h/t", ":1: datasets: expected keys with values, found a list"),
    ("datasets:\n  orders:", ":2: datasets > orders: expected NAMESPACE/NAME"),
    ("datasets:\n  db://h:", ":2: datasets > db://h: expected NAMESPACE/NAME"),
    ("datasets:\n  duckdb:///a/b.db/t:", ":2: datasets > duckdb:///a/b.db/t: expected NAMESPACE/NAME"),
    ("datasets:\n  db://u:hunter2@h/t:", ":2: datasets > db://***@h/t: holds a password"),
    ("namespaces: {shop: x}\ndatasets:\n  shopp/t:", ":3: datasets > shopp/t: unknown namespace: did you mean shop?"),
    ("jobs:\n  n/j:\n    reads: db://h/a, s3://l/b", "holds several names"),
    ("jobs:\n  n/j:\n    writes:\n      bigquery/a\n      bigquery/b", "holds several names"),
    ("namespaces: {shop: x}\njobs:\n  n/j:\n    reads: db://h/a,shop/b", "holds several names"),
    ("version: 2\njobs: {}", ":1: version: '2' is not known"),
    (JOB + "      db://h/ot: {}", ":6: jobs > n/j > column_lineage > db://h/ot: not among the job's writes: did you"),
    (JOB + "      db://h/out:\n        a: x", ":7: jobs > n/j > column_lineage > db://h/out > a: the job has 2 reads"),
    (JOB + "      db://h/out:\n        a: {from: db://h/order, column: x}", "a > from: not among the job's reads"),
    (
        JOB + "      db://h/out:\n        a: {from: db://h/b}",
        ":7: jobs > n/j > column_lineage > db://h/out > a > column",
    ),
    (JOB + "      db://h/out:\n        a: {from: db://h/b, column: x, how: identity, masked: true}", "no identity"),
    ("# nothing yet\n", ":1: has no datasets and no jobs"),
    ("datasets:\n", ":1: has no datasets and no jobs"),
    (BOMB, "with its aliases written out, the file passes the limit"),
    ("jobs: " + "[" * 30 + "]" * 30, "nested deeper than the limit of 20"),
    (TABLE.encode("utf-16"), "m.yaml is not UTF-8 text"),
]


@pytest.mark.parametrize(("text", "expected"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_is_named_by_file_line_and_field(read, text, expected):
    with pytest.raises(StreamlineageError, match=r"^m\.yaml") as raised:
        read(text)
    assert expected in str(raised.value)


def test_a_file_with_mistakes_lists_them_and_gives_no_event(tmp_path):
    path = tmp_path / "m.yaml"
    path.write_text(TABLE + "    ownr: a\n    status: fine\n  db://h/good:\n    owner: b\n")
    result = run("harvest", "manual", path, "--dry-run")
    assert (result.exit_code, result.stdout) == (1, "")
    assert re.findall(r"m\.yaml:(\d)", result.stderr) == ["3", "4"]
    assert "has 2 mistakes" in str(result.exception)


def test_a_name_may_hold_spaces_commas_and_slashes(read):
    found = read("jobs:\n  n/j:\n    reads: drive/Sales, north 2026/Q1 plan.xlsx")
    assert found.jobs["n", "j"].inputs == {("drive", "Sales, north 2026/Q1 plan.xlsx")}
