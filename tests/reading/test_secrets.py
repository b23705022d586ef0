import pytest

from tests.reading.sending import dead_letter_of, records, run_of, send
from tests.support.events import complete, dataset, encode, input_field

SECRET = "Zq9hunter2"
URL = f"postgres://app:{SECRET}@db:5432"
TEXTS = [
    URL,
    f"postgres://app@corp:{SECRET}@db",
    f"redis://:a/b@{SECRET}@cache",
    f"jdbc:oracle:thin:scott/{SECRET}@db:1521",
    f"jdbc:sqlserver://db;user=u;password={SECRET};ssl=true",
    f"https://a.blob.core.windows.net/c?sv=1&sig={SECRET}",
    f"fs.s3a.secret.key={SECRET}",
    f"{{'api_key': 'two {SECRET}'}}",
    f'{{"password": "two {SECRET}"}}',
    f"Authorization: Basic {SECRET}",
    f"sent Bearer {SECRET}",
    f"CREATE USER u PASSWORD '{SECRET}'",
    f"mysql --password {SECRET} shop",
]


def everything(replay):
    return str([replay.records(topic) for topic in ["edges", "columns", "runs", "dead-letters"]])


@pytest.mark.parametrize("text", TEXTS)
def test_free_text_is_masked(text):
    run = run_of(complete("r", error=f"failed: {text} twice", tags=[("k", text)], producer=text))
    assert "Zq9" not in str(run)
    assert run["error"].startswith("failed: ")
    assert run["error"].endswith(" twice")


def test_names_and_whole_facets_carry_no_password():
    facets = {"dataSource": {"uri": URL}, "spark_properties": {"anything": SECRET}}
    output = dataset(URL, URL, columns={"c": [input_field("a", "c", namespace=URL)]}, facets=facets)
    replay = send(complete("r", outputs=[output], run_facets=facets, job_facets=facets, tags=[("db_password", SECRET)]))
    assert replay.outcomes == {"accepted": 1}
    assert "Zq9" not in everything(replay)


@pytest.mark.parametrize(
    "value", [*TEXTS, {"password": SECRET}, {"token": ["a", SECRET]}, {"key": "db.password", "value": SECRET}]
)
def test_a_dead_letter_cut_anywhere_holds_no_part_of_a_secret(value):
    whole = encode({"x": value})
    for cut in range(1, len(whole) + 1):
        # Cut by the sender, and by the limit on a dead letter's payload.
        replay = send(whole[:cut], b" " * (1000 - cut) + whole)
        assert len(records(replay, "dead-letters")) == 2
        assert "Zq" not in everything(replay), cut


def test_a_value_quoted_in_a_message_holds_no_part_of_a_secret():
    for padding in range(20, 50):
        text = "x" * padding + URL
        replay = send(complete("r", text), complete("r", inputs=[text + "x" * 5000]))
        assert len(records(replay, "dead-letters")) == 2
        assert "Zq" not in everything(replay), padding


def test_a_dead_letter_keeps_the_rest_of_its_payload():
    assert dead_letter_of({"url": URL})["payload"] == '{"url": "postgres://***@db:5432"}'


@pytest.mark.parametrize(
    "text",
    [
        'password authentication failed for user "app"',
        "Bearer authentication is required",
        "the token has expired",
        "tokenizer=bert, secretary: Ann, bypass=true",
        "no answer from postgres://db:5432",
        "no answer (postgres://db:5432).",
        "no answer from http://[::1]:8080",
        "kafka://a:9092,b:9092",
        "write to ops@example.com about http://db:80/a at 10:05",
        "abfss://box@account.dfs.core.windows.net/a",
        "jdbc:oracle:thin:@db:1521/shop",
    ],
)
def test_ordinary_text_is_kept(text):
    assert run_of(complete("r", error=text))["error"] == text
