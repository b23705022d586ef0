"""Reads a Kafka cluster: its topics, their schemas, its consumer groups and its connectors."""
