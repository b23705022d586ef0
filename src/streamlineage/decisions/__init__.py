"""Answers to the four decisions. They ask the graph, and return what `results` declares."""
