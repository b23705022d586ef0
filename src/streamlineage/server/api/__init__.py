"""The routes under /api/v1 that read. None filters: each answers from the Catalog of its caller."""
