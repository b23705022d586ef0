"""Tells webhooks of changes to the graph."""
