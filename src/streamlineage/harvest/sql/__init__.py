"""Lineage from SQL text. Needs the `sql` extra."""
