"""The lineage graph over a read model, and the questions that it answers. Nothing here talks to Kafka."""
