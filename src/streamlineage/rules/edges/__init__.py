"""A job's edges: which runs and declarations count, and the edge and column records. Start at `job_edges.py`."""
