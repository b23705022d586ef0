"""`harvest sql`: turns files of SQL and query logs into findings."""
