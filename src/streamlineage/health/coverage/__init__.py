"""What is missing from the graph."""
