"""Finds Java and Apache Kafka's own jars. What is missing is fetched once, into jgo's cache."""

import fcntl
import logging
import os
from functools import cache
from pathlib import Path

import jgo
from jgo.config import GlobalSettings
from jgo.util.java import JavaLocator

from streamlineage.errors import StreamlineageError

KAFKA_VERSION = "4.4.0"
JAVA_VERSION = 17

# Without an slf4j binding the broker logs nothing.
_ARTIFACTS = f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}+org.slf4j:slf4j-simple:1.7.36"

log = logging.getLogger(__name__)


@cache
def java_with_kafka() -> tuple[str, ...]:
    """The start of a command that runs one of Kafka's classes. The first call on a machine downloads."""
    cache_directory = Path(GlobalSettings.load().cache_dir)
    receipt_path = cache_directory / f"streamlineage-kafka-{KAFKA_VERSION}"
    try:
        cache_directory.mkdir(parents=True, exist_ok=True)
        with receipt_path.open("a+") as receipt:
            # jgo does not guard its cache against a second process.
            fcntl.flock(receipt, fcntl.LOCK_EX)
            java = _java()
            receipt.seek(0)
            jars = receipt.read().splitlines()
            if not jars or not all(map(os.path.exists, jars)):
                jars = _fetch_jars()
                receipt.truncate(0)
                receipt.write("\n".join(jars))
    except OSError as failure:
        raise StreamlineageError(
            f"cannot keep Apache Kafka in {cache_directory}: {failure.strerror}; set JGO_CACHE_DIR to another directory"
        ) from failure
    return java, "-cp", os.pathsep.join(jars)


def _java() -> str:
    try:
        return str(JavaLocator(java_version=JAVA_VERSION).locate())
    except Exception as failure:  # jgo and cjdk share no base class for their errors.
        raise StreamlineageError(
            f"the local broker needs Java {JAVA_VERSION} or newer, and none could be found or downloaded: "
            "install one and put it on PATH, or set JAVA_HOME"
        ) from failure


def _fetch_jars() -> list[str]:
    log.info("Fetching Apache Kafka %s (about 45 MB, only this once)", KAFKA_VERSION)
    try:
        # An interrupted fetch leaves part of an environment, which jgo would otherwise take for the whole.
        jars = [str(jar.absolute()) for jar in jgo.build(_ARTIFACTS, update=True).all_jars]
    except Exception as failure:
        reason = " ".join(str(failure).split())[:200]
        raise StreamlineageError(
            f"could not fetch Apache Kafka {KAFKA_VERSION} from Maven Central ({reason}): "
            "check the network or HTTPS_PROXY, and try again"
        ) from failure
    log.info("Fetched Apache Kafka %s", KAFKA_VERSION)
    return jars
