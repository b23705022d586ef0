"""The demo's second graph: five nights at an online shop, with the flaws that real lineage has.

Airflow loads Postgres tables and a vendor's file into a warehouse, Flink and Spark turn clicks into sessions in a lake,
dbt makes the marts, and a model scores churn. Last night the exchange rates failed to load and a check on the orders
failed, and dbt built revenue regardless. The export to the CRM never ran.
"""

from streamlineage.local.company.history import company_events, live_events, unusable_event

__all__ = ["company_events", "live_events", "unusable_event"]
