"""What Airflow's events get wrong, in one DAG. The file that HARBOUR_EDITED names stands for a new deployment."""

import os
import time
from pathlib import Path

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, Asset, task
from airflow.sdk.exceptions import AirflowSkipException

IS_EDITED = Path(os.environ["HARBOUR_EDITED"]).exists()


def sql(name, statements):
    return SQLExecuteQueryOperator(task_id=name, conn_id="harbour", sql=statements)


def moving(source, target):
    return {"inlets": [Asset(f"file:///data/{source}")], "outlets": [Asset(f"file:///data/{target}")]}


with DAG("harbour", schedule=None):
    sql(
        "chain",
        """
        truncate dock.ships;
        create temp table fresh as select id, md5(name) as digest from raw.ships;
        insert into dock.ships select * from fresh;
        insert into dock.fleet select id as number, name as label from dock.ships;
        update dock.tolls set name = r.name from raw.tolls r where r.id = tolls.id;
        select count(*) from raw.audits
        """,
    )
    sql(
        "swap",
        [
            "create table dock.scratch as select * from raw.crews",
            "create table dock.crews_new as select id, name from dock.scratch",
            "drop table dock.scratch",
            "drop table if exists dock.crews",
            "alter table dock.crews_new rename to crews",
            "insert into dock.berths select * from raw.berths",
        ],
    )

    @task
    def hooked():
        hook = PostgresHook("harbour")
        if not IS_EDITED:
            hook.run("insert into dock.cranes select * from raw.cranes")
        hook.run("insert into dock.pilots select * from raw.pilots")
        hook.run("insert into dock.tugs select id, md5(name) from raw.tugs")

    @task.branch
    def pick():
        return "ebb" if IS_EDITED else "flood"

    @task(**moving("rates_v2.csv" if IS_EDITED else "rates.csv", "prices.csv"))
    def moody():
        if IS_EDITED:
            raise AirflowSkipException

    @task(**moving("manifests.csv", "cargo.csv"))
    def each(number):
        if number:
            raise AirflowSkipException

    hooked()
    moody()
    pick() >> [sql(tide, f"insert into dock.{tide} select * from raw.{tide}") for tide in ("ebb", "flood")]
    if not IS_EDITED:
        sql("old", "insert into dock.ferries select * from raw.ferries")
    else:
        each.expand(number=[0, 1])

with DAG("harbour.night", schedule=None):
    sql("old", "insert into dock.lights select * from raw.lights")
    sql("broken", "insert into dock.buoys select nope, name from raw.buoys")

    @task(**moving("slow.csv", "never.csv"))
    def stuck():
        time.sleep(900)

    stuck()
