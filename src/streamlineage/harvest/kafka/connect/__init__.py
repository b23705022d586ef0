"""Reads Kafka Connect. A configuration holds passwords, so only names that fit a strict pattern ever leave it."""
