"""Tells whatever a task starts which pipeline, job and run it belongs to. Copy this file beside your DAGs.

The values are templates, which Airflow fills in for each try of each task, so they fit any templated field.
"""

import json


def _macro(name, argument="task_instance"):
    return f"{{{{ macros.OpenLineageProviderPlugin.lineage_{name}({argument}) }}}}"


def dag_tags(tags):
    """An Airflow tag is one string."""
    return [f"{key}:{value}" for key, value in tags.items()]


def child_environment(tags):
    """For a script that uses streamlineage's emitter, and for `dbt-ol`."""
    return {
        "OPENLINEAGE_PARENT_ID": _macro("parent_id"),
        "OPENLINEAGE_ROOT_PARENT_ID": _macro("root_parent_id"),
        "OPENLINEAGE__TAGS__JOB": json.dumps(tags),
        "OPENLINEAGE__TAGS__RUN": json.dumps(tags),
    }


def spark_conf(tags):
    """For `spark-submit --conf`, or an operator's `conf`."""
    settings = {
        "parentJobNamespace": _macro("job_namespace", ""),
        "parentJobName": _macro("job_name"),
        "parentRunId": _macro("run_id"),
        "rootParentJobNamespace": _macro("root_job_namespace"),
        "rootParentJobName": _macro("root_job_name"),
        "rootParentRunId": _macro("root_run_id"),
        "job.tags": ";".join(dag_tags(tags)),
        "run.tags": ";".join(dag_tags(tags)),
    }
    return {f"spark.openlineage.{name}": value for name, value in settings.items()}
