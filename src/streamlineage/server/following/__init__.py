"""How the server keeps up with Kafka: the feed, the read model that it writes, and the changes that streams send."""
