"""A Kafka broker and a demo for one machine."""
