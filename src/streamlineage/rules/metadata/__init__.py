"""The descriptions, owners, tags and schemas of jobs and datasets, and whose value wins."""
