"""A real Spark on loopback, with the settings that examples/spark offers."""

import os
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "spark"


def spark_environment(destination, directory):
    """The variables under which `spark-submit` reports to the destination."""
    venv = Path(os.environ["SPARK_VENV"]).absolute()
    settings = (EXAMPLE / f"{destination.transport}.conf").read_text()
    if destination.transport == "http":
        settings = settings.replace("http://localhost:8080", destination.url).replace("YOUR-KEY", destination.key)
    else:
        settings = settings.replace("localhost:9092", destination.brokers).replace("lineage.events", destination.topic)
    local = {
        "spark.master": "local[1]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.jars.ivy": venv / "ivy",
        # So short a run never repays the optimising compiler.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    directory.mkdir()
    (directory / "spark-defaults.conf").write_text(settings + "".join(f"{k} {v}\n" for k, v in local.items()))
    java = {name: os.environ[name] for name in ("JAVA_HOME", "JAVA_TOOL_OPTIONS") if name in os.environ}
    return java | {
        "PATH": f"{venv}/bin:{os.environ['PATH']}",
        "PYSPARK_PYTHON": f"{venv}/bin/python",
        "SPARK_CONF_DIR": str(directory),
        "SPARK_LOCAL_IP": "127.0.0.1",
        # Ivy looks in ~/.m2 first, and gives up on a jar of which Maven has left only the POM there.
        "SPARK_SUBMIT_OPTS": f"-Duser.home={directory}",
    }
