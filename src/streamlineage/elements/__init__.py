"""What a graph is made of: nodes, edges and column lineage as values. The read model builds them for the graph."""
