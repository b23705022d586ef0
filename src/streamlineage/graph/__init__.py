"""The lineage graph in memory, and the questions that it answers. Nothing here talks to Kafka."""
