transport:
  type: kafka
  topicName: lineage.events
  properties:
    bootstrap.servers: localhost:9092
    key.serializer: org.apache.kafka.common.serialization.StringSerializer
    value.serializer: org.apache.kafka.common.serialization.StringSerializer
    max.request.size: "33619968"
    buffer.memory: "67108864"
    compression.type: gzip
