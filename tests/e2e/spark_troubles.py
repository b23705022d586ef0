"""spark-submit spark_troubles.py SOURCE LAKE

A dated application with a failed CTAS, a look at a file, and a stream that foreachBatch writes.
"""

import sys
from pathlib import Path

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

source, lake = (Path(argument).resolve() for argument in sys.argv[1:])
spark = SparkSession.builder.appName("troubles 2026-01-05").config("spark.sql.warehouse.dir", str(lake)).getOrCreate()

orders = spark.read.csv(f"{source}/orders.csv", "id int, customer_id int, amount int, status string", header=True)
try:
    orders.select(orders.status.cast("int")).write.saveAsTable("statuses")
except PySparkException:
    pass
else:
    sys.exit("the cast was meant to fail")

spark.read.csv(f"{source}/customers.csv", "id int, email string, country string", header=True).show()

(lake / "clicks").mkdir(parents=True)
(lake / "clicks" / "part-00000.json").write_text('{"page": "home"}\n')
clicks = spark.readStream.schema("page string").json(f"{lake}/clicks")
writing = clicks.writeStream.foreachBatch(lambda batch, _: batch.write.parquet(f"{lake}/visits", mode="append"))
writing.trigger(availableNow=True).start().awaitTermination()
spark.stop()
