# Several readings in one CBOR array. Each comes round again as JSON, for readings.yaml.
filter: {path: /readings, content_type: application/cbor}
steps:
  - name: decode
    transformer: {type: cbor-to-json, version: v1}
  - name: split
    destination: {type: batch, version: v1}
