"""What the batch loop runs on: Kafka and RocksDB through Quix Streams, or memory."""
