"""How far the graph can be trusted: its lag, its coverage, drift, audits, and reconciliation with schedulers."""
