# DataPipeline's "Transform Records using Schema": rowlift run pipeline.yaml --quiet
input: customers.csv
output: {format: console}
steps:
  - schema:
      fields:
        name: {type: string, required: true, allow_blank: false, max_length: 100}
        age: {type: int, required: true, min: 25, max: 75}
        balance: decimal
        active: boolean
        lastUpdated: {type: date, pattern: yyyy-MM-dd}
