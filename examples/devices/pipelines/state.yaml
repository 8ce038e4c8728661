# Merged into the device's document, under the message's path.
filter: {path: /status, content_type: application/json}
steps:
  - name: store
    destination: {type: lightdb-state, version: v1}
