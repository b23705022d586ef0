"""For programs that follow the graph."""
