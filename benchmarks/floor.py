"""The least that any exactly-once processor must do: parse each event, and write one 300-byte record.

Run as a process of its own: BROKERS SOURCE_TOPIC TARGET_TOPIC EVENTS. Prints events per CPU second.
"""

import sys
import time
import uuid

import orjson
from confluent_kafka import Consumer, Producer

COMMIT_SECONDS = 0.2
RECORD = bytes(range(100)) * 3


def main(brokers, source, target, total):
    name = f"floor-{uuid.uuid4()}"
    reading = {"auto.offset.reset": "earliest", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": name, "fetch.wait.max.ms": 50, **reading})
    producer = Producer({"bootstrap.servers": brokers, "transactional.id": name, "linger.ms": 20})
    producer.init_transactions()
    consumer.subscribe([source])
    done, began = 0, None
    while done < total:
        producer.begin_transaction()
        due, before = time.monotonic() + COMMIT_SECONDS, done
        while done < total and time.monotonic() < due:
            messages = consumer.consume(500, 0.05)
            if messages and began is None:
                began = time.process_time()
            for message in messages:
                producer.produce(target, RECORD, orjson.loads(message.value())["job"]["name"])
            done += len(messages)
        if done > before:
            positions = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
        producer.commit_transaction()
    print(total / (time.process_time() - began))
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:4], int(sys.argv[4]))
