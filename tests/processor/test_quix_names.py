"""The private names of Quix Streams that the back end relies on. Read the changed code before you renew a digest."""

import ast
import inspect
import re
from hashlib import sha256
from pathlib import Path

import pytest
from quixstreams import Application
from quixstreams.internal_producer import InternalProducer
from quixstreams.kafka.producer import Producer
from quixstreams.state.base import PartitionTransaction

from streamlineage.processor.backends import quix

CLASSES = {kind.__name__: kind for kind in (Application, InternalProducer, Producer, PartitionTransaction)}
LISTED = re.findall(r"^    (\w+\._\w+) +\w", quix.__doc__, re.MULTILINE)
DIGESTS = {
    "Application._process_message": "29d0171a33f1",
    "Application._on_assign": "649c087559d4",
    "Application._on_revoke": "3583f0b20d3b",
    "Application._on_lost": "0edfd426aa05",
    "Application._setup_signal_handlers": "737a215afee3",
    "Application._get_internal_producer": "8ff77b7505a1",
    "Application._consumer": "f18fdbd17a44",
    "Application._state_manager": "8306f746bffa",
    "Application._processing_context": "451f1edffa0b",
    "InternalProducer._producer": "5052a22652ae",
    "Producer._producer": "11ba878b0156",
    "Producer._inner_producer": "6a19085e58e1",
    "Producer._producer_config": "c3f05ad548bd",
    "PartitionTransaction._update_cache": "68d504087722",
}


def defining_source(name):
    """A method's or a property's source, or else the statements that set the attribute."""
    kind, attribute = CLASSES[name.split(".")[0]], name.split(".")[1]
    if member := vars(kind).get(attribute):
        return inspect.getsource(getattr(member, "fget", member))
    source = inspect.getsource(kind)
    return "".join(
        ast.get_source_segment(source, node)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "attr", None) == attribute
    )


@pytest.mark.parametrize("name", LISTED)
def test_it_is_as_it_was_when_the_back_end_was_written(name):
    assert sha256(defining_source(name).encode()).hexdigest()[:12] == DIGESTS[name]


def test_each_that_the_back_end_uses_is_listed_with_a_reason():
    theirs = {
        name for kind in CLASSES.values() for name in re.findall(r"(?:self\.|def )(_[a-z]\w+)", inspect.getsource(kind))
    }
    ours = set(re.findall(r"(?:\.|def )(_[a-z]\w+)", inspect.getsource(quix)))
    assert ours & theirs == {name.split(".")[1] for name in LISTED}


def test_no_other_file_imports_more_of_quix_than_its_exceptions():
    files = Path(quix.__file__).parents[2].rglob("*.py")
    importing = [
        file for file in files if re.search(r"^\s*(?:from|import) quixstreams(?!\S*exceptions)", file.read_text(), re.M)
    ]
    assert importing == [Path(quix.__file__)]
