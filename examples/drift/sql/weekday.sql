-- Monday to Friday: the snapshot that is taken each night.
INSERT INTO stock_totals (day, product, quantity)
SELECT :day, product, sum(quantity) FROM nightly_snapshot GROUP BY product;
