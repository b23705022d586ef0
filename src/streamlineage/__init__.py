"""Current lineage edges from OpenLineage events on Kafka."""
