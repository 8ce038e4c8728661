apiVersion: v2
name: rowlift
description: Runs plain Python on device messages and generated files, and accounts for every record.
version: 0.2.0
appVersion: 0.2.0
