"""Lineage from scripts and notebooks: events go to a spool on disk, and from there to Kafka."""
