import csv

import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.health.spreadsheets import read_rows, write_rows


def read(tmp_path, content):
    path = tmp_path / "sheet.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_rows(path, {"job": ["job_name"], "run_id": []}, [["job"]]))


@pytest.mark.parametrize(
    "content",
    [
        'job,run_id\n"café, daily",007\n',
        "\ufeffJob Name;Run ID\r\ncafé, daily;007\r\n",
        "runId\tnote\tJOB\n007\ta;b\tcafé, daily",
        "sep=|\nRuns, January\n\n||\njob|run_id|\n||\n café, daily | 007 |\n\njob|run_id|\n",
        'job, run_id\r"café, daily", "007"\r',
        "Job\n\njob;run_id\ncafé, daily;007\n",
    ],
)
def test_every_way_of_saving_gives_the_same_row(tmp_path, content):
    assert [row.cells for row in read(tmp_path, content)] == [{"job": "café, daily", "run_id": "007"}]


def test_a_row_knows_the_line_where_it_begins(tmp_path):
    rows = read(tmp_path, 'title\njob,sql\na,"select\n1"\n\nb,' + "x" * 200_000)
    assert [(row.line, row.cells) for row in rows] == [(3, {"job": "a", "run_id": ""}), (6, {"job": "b", "run_id": ""})]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header line with job: it is empty"),
        ("task,when\na,b\n", "no header line with job: it begins with 'task,when'"),
        ("job,run_id\norders, daily,r1\n", "sheet.csv:2: there are more cells than titles"),
        ('job,run_id\n"a,r1\nb,r2\n', "sheet.csv:2: a quote is out of place or never closed"),
        ("job\ncafé\n".encode("cp1252"), "not text in UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, content, message):
    with pytest.raises(StreamlineageError, match=message):
        read(tmp_path, content)


def test_text_stays_text_and_comes_back_as_it_was(tmp_path):
    names = ["=1+1", "+1", "-1", "@sum", "\t=1", " =1", "'=1", "'quoted", "a;=1", 'a"b\nc']
    path = tmp_path / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        write_rows(file, ["job", "run_id"], [[name, -1] for name in names])
    with path.open(newline="", encoding="utf-8") as file:
        assert not [cell for cell, _ in csv.reader(file) if cell.lstrip()[0] in "=+-@"]
    assert [row.cells for row in read(tmp_path, path.read_bytes())] == [{"job": name, "run_id": "-1"} for name in names]
