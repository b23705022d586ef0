"""What the rules are given: observations, their hints and column lineage, and signals."""
