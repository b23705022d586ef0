"""`harvest sql`: files of SQL and query logs to findings."""
