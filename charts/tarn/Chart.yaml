apiVersion: v2
name: tarn
description: A Kafka-compatible broker that keeps topics in a bucket, and as Iceberg tables
type: application
# `make dist` sets both versions.
version: 0.0.0
appVersion: dev
kubeVersion: ">=1.30.0-0"
home: https://github.com/tarn/tarn
keywords: [kafka, iceberg, streaming, s3]
