"""Prints how many rows Spark finds in the table tarn.logins, or "refused", with each credential.

Usage: spark_log_in.py CATALOG_URL JARS USER:PASSWORD...
"""

import os
import sys

from pyspark.sql import SparkSession


def main(url: str, jars: str, *credentials: str) -> None:
    settings = {
        "spark.master": "local[1]",
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraClassPath": f"{jars}/*",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    for i, credential in enumerate(credentials):
        catalog = f"spark.sql.catalog.lake{i}"
        settings[catalog] = "org.apache.iceberg.spark.SparkCatalog"
        settings |= {f"{catalog}.type": "rest", f"{catalog}.uri": url, f"{catalog}.credential": credential}
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = SparkSession.builder.config(map=settings).getOrCreate()
    for i in range(len(credentials)):
        try:
            print(len(spark.sql(f"SELECT value FROM lake{i}.tarn.logins").collect()))
        except Exception as error:
            print("refused" if "invalid_client" in str(error) else error)


if __name__ == "__main__":
    main(*sys.argv[1:])
