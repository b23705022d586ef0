"""What is kept of a long error, and of the sender of an event that cannot be used."""

import pytest

from streamlineage.reading.secrets import ERROR_CHARACTERS, masked_error
from streamlineage.reading.senders import sender_of


def test_a_long_error_keeps_both_ends_and_no_secret_at_either_cut():
    for shift in range(0, 80, 7):
        secret = 'password="' + "hunter2 " * 10 + '"'
        text = f"first{'.' * (1080 + shift)} {secret} {'.' * 5000} {secret} {'.' * (700 + shift)}last"
        kept = masked_error(text)
        assert (kept[:5], kept[-4:], "hunter" in kept) == ("first", "last", False)
        assert f"cut short: {len(text):,} characters" in kept
        assert len(kept) <= ERROR_CHARACTERS
    assert masked_error("." * ERROR_CHARACTERS) == "." * ERROR_CHARACTERS


@pytest.mark.parametrize(
    ("payload", "producer", "job"),
    [
        (b'{"producer": "p", "job": {"namespace": "n", "name": "j"}}', "p", "n/j"),
        (b'{"job": {"name": "j", "facets": {"cut', None, "j"),
        (b'{"job": "short", "producer": "https://me:hunter2@host/x"}', "https://***@host/x", "short"),
        (b'{"job": {"name": 7}, "producer": []}', None, None),
        (b'{"job": "\\ud800"}', None, None),
        (b"[" * 100_000, None, None),
        (b'{"job": "\xff"}', None, None),
        (b"", None, None),
    ],
    ids=range(8),
)
def test_a_sender_is_read_from_whatever_was_sent(payload, producer, job):
    assert sender_of(payload, "etl") == {"key": "etl", "producer": producer, "job": job}
