"""Has Spark keep tables of its own in a REST catalog, made from the topic `events`. Arguments: URL JARS."""

import os
import sys

from pyspark.sql import SparkSession

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
settings = {
    "spark.master": "local[1]",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.extraClassPath": f"{sys.argv[2]}/*",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.lake.type": "rest",
    "spark.sql.catalog.lake.uri": sys.argv[1],
    "spark.sql.defaultCatalog": "lake",
}
spark = SparkSession.builder.config(map=settings).getOrCreate()


def column(sql: str) -> list[object]:
    return [row[0] for row in spark.sql(sql).collect()]


spark.sql("CREATE NAMESPACE lab")
spark.sql("CREATE TABLE lab.plain (kind string, n bigint) PARTITIONED BY (kind)")
spark.sql("ALTER TABLE lab.plain WRITE ORDERED BY n")
spark.sql("INSERT INTO lab.plain VALUES ('a', 1), ('a', 2), ('b', 3)")
spark.sql("DELETE FROM lab.plain WHERE n = 2")
spark.sql("ALTER TABLE lab.plain ADD PARTITION FIELD bucket(2, n)")
spark.sql("ALTER TABLE lab.plain RENAME TO lab.kept")
assert column("SELECT n FROM lab.kept ORDER BY n") == [1, 3]
assert column("SELECT count(*) FROM lab.kept.snapshots") == [2]

spark.sql("CREATE TABLE lab.staged PARTITIONED BY (n) AS SELECT _kafka.offset AS n FROM tarn.events")
assert column("SELECT n FROM lab.staged ORDER BY n") == [0, 1, 2]
spark.sql("REPLACE TABLE lab.staged AS SELECT 'new' AS word")
assert column("SELECT word FROM lab.staged") == ["new"]
spark.sql("DROP TABLE lab.staged PURGE")
assert [row.tableName for row in spark.sql("SHOW TABLES IN lab").collect()] == ["kept"]
