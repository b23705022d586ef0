"""The routes under /api/v1 but the pushes. None filters: each answers from the graph as its caller may see it."""
