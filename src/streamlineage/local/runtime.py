"""Finds Java and Apache Kafka's own jars. What is missing is fetched once, into the user's cache."""

import fcntl
import logging
import os
import shutil
from functools import cache
from pathlib import Path

from streamlineage.errors import StreamlineageError

# After a crash, 4.3.2 and 4.4.0 can leave a transaction open for ever (KAFKA-20734).
KAFKA_VERSION = "4.2.2"
JAVA_VERSION = 17

# Without an slf4j binding the broker logs nothing.
_ARTIFACTS = f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}+org.slf4j:slf4j-simple:1.7.36"

log = logging.getLogger(__name__)


@cache
def java_with_kafka() -> tuple[str, ...]:
    """Returns the start of a command that runs one of Kafka's classes. The first call on a machine downloads."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "streamlineage"
    jars = home / f"kafka-{KAFKA_VERSION}"
    try:
        home.mkdir(parents=True, exist_ok=True)
        with (home / "fetch.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            java = _java()
            if not any(jars.glob("*.jar")):
                _fetch_jars(jars, scratch=home / "fetching")
    except OSError as failure:
        raise StreamlineageError(
            f"cannot keep Apache Kafka in {home}: {failure.strerror}; set XDG_CACHE_HOME to another directory"
        ) from failure
    return java, "-cp", str(jars / "*")


def _java() -> str:
    # Imported here, since every command would otherwise wait for it.
    from jgo.util.java import JavaLocator

    try:
        return str(JavaLocator(java_version=JAVA_VERSION).locate())
    except Exception as failure:  # jgo and cjdk share no base class for their errors.
        raise StreamlineageError(
            f"the local broker needs Java {JAVA_VERSION} or newer, and none could be found or downloaded: "
            "install one and put it on PATH, or set JAVA_HOME"
        ) from failure


def _fetch_jars(destination: Path, scratch: Path) -> None:
    """Downloads Kafka's jars, all or nothing. jgo downloads in place, and would later trust a file that Ctrl-C had cut
    short.
    """
    log.info("Fetching Apache Kafka %s (about 45 MB, only this once)", KAFKA_VERSION)
    shutil.rmtree(scratch, ignore_errors=True)
    gathered = scratch / "jars"
    gathered.mkdir(parents=True)
    try:
        for jar in _download(scratch):
            shutil.copy(jar, gathered)
        gathered.replace(destination)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    log.info("Fetched Apache Kafka %s into %s", KAFKA_VERSION, destination)


def _download(scratch: Path) -> list[Path]:
    from jgo.env import EnvironmentBuilder
    from jgo.maven import MavenContext

    try:
        builder = EnvironmentBuilder(MavenContext(repo_cache=scratch / "maven"), cache_dir=scratch / "jgo")
        return list(builder.from_endpoint(_ARTIFACTS).all_jars)
    except Exception as failure:
        reason = " ".join(str(failure).split())[:200]
        raise StreamlineageError(
            f"could not fetch Apache Kafka {KAFKA_VERSION} from Maven Central ({reason}): "
            "check the network or HTTPS_PROXY, and try again"
        ) from failure
