"""A run: merged from its events and signals, its record, and the lineage that it gives."""
