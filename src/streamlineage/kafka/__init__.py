"""Thin adapters over confluent-kafka."""
