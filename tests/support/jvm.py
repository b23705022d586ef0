"""Compiles and runs the small programs in java/, against the jars of the local broker."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from streamlineage.local.runtime import JAVA_VERSION, java_with_kafka

SOURCES = Path(__file__).with_name("java")


def compiled(name, folder, *jars):
    """Returns `folder`, with the class in it. Skips where there is no JDK, except in CI."""
    if not shutil.which("javac"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("javac is not installed")
    options = ["--release", str(JAVA_VERSION), "-proc:none", "-cp", _classpath(*jars), "-d", folder]
    _run("javac", "-J-XX:TieredStopAtLevel=1", *options, SOURCES / f"{name}.java")
    return folder


def run_java(name, folder, *arguments, jars=()):
    """Returns what it printed."""
    classpath = _classpath(compiled(name, folder, *jars), *jars)
    return _run(java_with_kafka()[0], "-XX:TieredStopAtLevel=1", "-cp", classpath, name, *arguments)


def _classpath(*more):
    return os.pathsep.join([java_with_kafka()[-1], *map(str, more)])


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stdout + done.stderr[-4000:]
    return done.stdout
