"""Runs the rules: on Kafka as a worker, or over files as a replay."""
