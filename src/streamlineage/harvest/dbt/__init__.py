"""Lineage from what dbt leaves in its target folder, under the names that dbt-ol sends."""
