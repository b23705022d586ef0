"""The Kafka settings that the docs tell users to copy, read out of the pages."""

import json
import re
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
_SPARK = "spark.openlineage.transport.properties."


def python_transport(page, brokers, topic):
    """The transport of OpenLineage's Python client, with only its addresses replaced."""
    block = _kafka_block(page)
    variable = re.search(r"TRANSPORT='(.*?)'", block, re.DOTALL)
    transport = json.loads(variable[1]) if variable else yaml.safe_load(block)["transport"]
    return transport | {"topic": topic, "config": transport["config"] | {"bootstrap.servers": brokers}}


def java_properties(page, brokers):
    block = _kafka_block(page)
    if _SPARK in block:
        properties = dict(line.removeprefix(_SPARK).split() for line in block.splitlines() if line.startswith(_SPARK))
    else:
        properties = yaml.safe_load(block)["transport"]["properties"]
    return properties | {"bootstrap.servers": brokers}


def _kafka_block(page):
    text = (ROOT / page).read_text()
    blocks = re.findall(r"^```\w*\n(.*?)^```", text, re.DOTALL | re.MULTILINE) or [text]
    [block] = [block for block in blocks if "bootstrap.servers" in block]
    return block
