"""spark-submit shop.py SOURCE LAKE

Reads orders.csv and customers.csv from the folder SOURCE. Nothing here mentions lineage: the listener reports it.
"""

import sys
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as f

source, lake = (Path(argument).resolve() for argument in sys.argv[1:])
spark = (
    SparkSession.builder.appName("shop_etl")
    .config("spark.sql.warehouse.dir", f"{lake}/warehouse")
    .config("spark.hadoop.javax.jdo.option.ConnectionURL", f"jdbc:derby:{lake}/metastore;create=true")
    .enableHiveSupport()
    .getOrCreate()
)

# With a schema Spark need not sample the files, which it would report as jobs of their own.
orders = spark.read.csv(f"{source}/orders.csv", "id int, customer_id int, amount int, status string", header=True)
customers = spark.read.csv(f"{source}/customers.csv", "id int, email string, country string", header=True)

paid = (
    orders.where(orders.status == "paid")
    .join(customers, orders.customer_id == customers.id)
    .select(orders.id.alias("order_id"), f.sha2(customers.email, 256).alias("email_hash"), "country", "amount")
)
paid.write.parquet(f"{lake}/paid_orders", mode="overwrite")

# Built under a temporary name, so that nobody reads half a table.
revenue = spark.read.parquet(f"{lake}/paid_orders").groupBy("country").agg(f.sum("amount").alias("total"))
revenue.write.saveAsTable("revenue_tmp", mode="overwrite")
spark.sql("DROP TABLE IF EXISTS revenue")
spark.sql("ALTER TABLE revenue_tmp RENAME TO revenue")

spark.table("revenue").write.csv(f"{lake}/export", mode="overwrite", header=True)
spark.stop()
