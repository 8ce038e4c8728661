# One reading in JSON: checked, completed by a Python function, and stored.
filter: {path: /readings, content_type: application/json}
steps:
  - name: time
    transformer: {type: extract-timestamp, version: v1}
  - name: check
    schema:
      fields:
        celsius: {type: double, required: true, min: -60, max: 70}
        humidity: {type: int, required: true, min: 1, max: 100}
  - name: dew-point
    transformer:
      code: |
        import math

        def transform(row):
            # The Magnus formula.
            celsius = row["celsius"]
            gamma = math.log(row["humidity"] / 100) + 17.62 * celsius / (243.12 + celsius)
            row["dew_point"] = round(243.12 * gamma / (17.62 - gamma), 1)
            return row
  - name: store
    destination: {type: lightdb-stream, version: v1}
