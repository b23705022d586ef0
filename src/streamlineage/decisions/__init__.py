"""Answers to the decisions. They ask the graph, and return what `results` declares."""
