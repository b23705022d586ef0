"""The lineage rules. Nothing here touches Kafka, a file or a clock."""
