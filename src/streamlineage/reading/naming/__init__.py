"""Gives each job and dataset one spelling. Start at `names.py`."""
