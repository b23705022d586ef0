"""How late the graph is, and whether runs are reported whole."""
