"""Adds up the squares of the numbers from 1 to the first argument."""

import sys

from pyspark.sql import SparkSession

spark = SparkSession.builder.appName("squares").getOrCreate()
numbers = spark.range(1, int(sys.argv[1]) + 1)
print("sum of squares:", numbers.selectExpr("sum(id * id)").collect()[0][0])
