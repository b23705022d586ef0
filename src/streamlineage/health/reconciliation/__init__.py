"""A scheduler's runs against those that were reported, and the readers of schedulers."""
