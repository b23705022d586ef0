"""How late the graph is, and what is missing from it."""
