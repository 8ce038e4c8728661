# From the folder above this one: rowlift generate plan/shop.yaml
name: shop
tasks:
  - {name: customers, dataSourceName: csv}
  - {name: orders, dataSourceName: json}
sinkOptions:
  seed: 1
  foreignKeys:
    - source: {dataSource: csv, step: customers, fields: [id]}
      generate:
        - {dataSource: json, step: orders, fields: [customer], cardinality: {min: 0, max: 4}}
