filter: {path: /logs, content_type: application/cbor}
steps:
  - name: store
    transformer: {type: cbor-to-json, version: v1}
    destination: {type: logs, version: v1}
