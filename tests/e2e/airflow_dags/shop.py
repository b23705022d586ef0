"""One task of each kind that reports in its own way, or not at all."""

from datetime import timedelta

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowSkipException


@task
def stage():
    pass


@task(retries=1, retry_delay=timedelta(seconds=1))
def flaky(ti=None):
    if ti.try_number == 1:
        raise RuntimeError("the first try fails")


@task
def archive(table):
    pass


@task
def export():
    raise AirflowSkipException


@task
def load():
    raise RuntimeError("it always fails")


with DAG("shop", schedule=None):
    EmptyOperator(task_id="begin") >> [stage(), flaky(), archive.expand(table=["orders", "customers"])]
    export() >> stage.override(task_id="after_export")()

with DAG("broken", schedule=None):
    load() >> stage.override(task_id="after_load")()

# More task instances than fit one page of the API.
with DAG("wide", schedule=None):
    for number in range(110):
        EmptyOperator(task_id=f"empty_{number}")
