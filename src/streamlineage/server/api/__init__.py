"""The routes under /api/v1 that read. None filters: each answers from the graph as its caller may see it."""
