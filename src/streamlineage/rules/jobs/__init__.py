"""A job: how an event is applied to it, its own record, and what is excluded from its lineage."""
