"""How many of the edges are true, from a sample that their owners mark."""
