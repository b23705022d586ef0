"""A dataset: the reports that it is sent, its state and its record."""
