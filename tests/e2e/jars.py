"""Jars from Maven Central, fetched once into the user's cache."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from jgo.env import EnvironmentBuilder
from jgo.maven import MavenContext
from xxhash import xxh32_hexdigest

LOGGING = "org.slf4j:slf4j-simple:1.7.36"
# So short a run never repays the optimising compiler.
JVM_OPTIONS = "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g", "-Djava.net.preferIPv4Stack=true"


def fetched(name, *groups, provided=()):
    """A folder with the artifacts and what they need. Groups are resolved apart, and the first one's versions win.

    The artifacts of the `provided` jars are left out.
    """
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "streamlineage"
    folder = home / f"{name}-{xxh32_hexdigest(repr(groups).encode())}"
    if not folder.exists():
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            (gathered := Path(scratch, "jars")).mkdir()
            builder = EnvironmentBuilder(
                MavenContext(repo_cache=Path(scratch, "maven")), cache_dir=Path(scratch, "jgo")
            )
            jars = {}
            for group in groups:
                jars = {_artifact(jar): jar for jar in builder.from_endpoint("+".join(group)).all_jars} | jars
            for artifact in jars.keys() - set(map(_artifact, provided)):
                shutil.copy(jars[artifact], gathered)
            gathered.replace(folder)
    return folder


def _artifact(jar):
    return re.split(r"-\d", jar.name)[0]
