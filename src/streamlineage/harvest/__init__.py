"""Lineage that no run reports: read from manifests, SQL, databases and files that people keep."""
