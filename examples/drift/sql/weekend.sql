-- Saturday and Sunday: the snapshot from the weekly count.
INSERT INTO stock_totals (day, product, quantity)
SELECT :day, product, sum(quantity) FROM weekly_snapshot GROUP BY product;
