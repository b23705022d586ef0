-- Adds each order's country. Run it with `sql-client.sh -f shop.sql`, once its four topics exist.
SET 'pipeline.name' = 'enrich-orders';
SET 'execution.checkpointing.interval' = '5s';

CREATE TABLE orders (id INT, customer_id INT) WITH (
  'connector' = 'kafka',
  'topic' = 'orders.web;orders.till',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'json'
);

CREATE TABLE customers (id INT, country STRING) WITH (
  'connector' = 'kafka',
  'topic' = 'customers',
  'properties.bootstrap.servers' = 'localhost:9092',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'json'
);

CREATE TABLE enriched (id INT, country STRING) WITH (
  'connector' = 'kafka',
  'topic' = 'orders.enriched',
  'properties.bootstrap.servers' = 'localhost:9092',
  'format' = 'json'
);

INSERT INTO enriched SELECT o.id, c.country FROM orders o JOIN customers c ON o.customer_id = c.id;
