"""What a person needs to correct the graph: the events that take lineage back, and the plan of a rebuild."""
