"""Backups and rebuilds: both copy the state out of Kafka, and turn it back into items that would make it again."""
