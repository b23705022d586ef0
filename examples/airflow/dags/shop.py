"""A DAG to copy. Each task shows one way in which lineage is reported."""

import os
import shlex
from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, Asset, ObjectStoragePath, task
from lineage_context import child_environment, dag_tags, spark_conf

TAGS = {"team": "shop", "tier": "gold"}
EXAMPLES = Path(__file__).resolve().parents[2]
LAKE = Path(os.environ.get("SHOP_LAKE", "/tmp/shop"))
# One that has streamlineage[emitter], which Airflow's own need not.
PYTHON = os.environ.get("SHOP_PYTHON", "python3")


def command(*words):
    return shlex.join(map(str, words))


@task
def land(file):
    """Airflow reports what goes through ObjectStoragePath, for each mapped instance apart."""
    (LAKE / "landing").mkdir(parents=True, exist_ok=True)
    source = ObjectStoragePath(f"file://{EXAMPLES}/spark/data/{file}")
    source.copy(ObjectStoragePath(f"file://{LAKE}/landing/{file}"))


with DAG("shop", schedule=None, tags=dag_tags(TAGS), default_args={"owner": "shop-team"}):
    # Spark and the script report their own datasets, with the task as their parent.
    conf = [f"--conf={name}={value}" for name, value in spark_conf(TAGS).items()]
    transform = BashOperator(
        task_id="transform",
        bash_command=command("spark-submit", *conf, EXAMPLES / "spark/shop.py", LAKE / "landing", LAKE),
    )
    summarise = BashOperator(
        task_id="summarise",
        bash_command=command(PYTHON, EXAMPLES / "airflow/summarise.py", LAKE / "export", LAKE / "summary.json"),
        env=child_environment(TAGS),
        append_env=True,
    )
    # gzip reports nothing, so the task says what it reads and writes.
    compress = BashOperator(
        task_id="compress",
        bash_command=command("gzip", "--keep", "--force", LAKE / "summary.json"),
        inlets=[Asset(f"file://{LAKE}/summary.json")],
        outlets=[Asset(f"file://{LAKE}/summary.json.gz")],
    )
    land.expand(file=["orders.csv", "customers.csv"]) >> transform >> summarise >> compress
