name: tidy-orders
steps:
  - name: types
    schema:
      fields:
        order: {type: long, required: true}
        qty: {type: int, required: true, min: 1}
        price: {type: double, min: 0}
        ordered: {type: date, pattern: dd/MM/yyyy}
        paid: {type: boolean}
  - name: real orders
    filter:
      code: |
        def filter(row):
            return row["country"] != "XX"
  - name: clean
    fields:
      name:
        code: |
          def transform(value, row):
              return value.strip().title()
      email:
        nulls: skip
        code: |
          def transform(value, row):
              user, domain = value.lower().split("@")
              return user[:1] + "***@" + domain
      note:
        nulls: skip
        code: |
          def transform(value, row):
              return value.replace("###name###", row["name"])
      total:
        new: true
        code: |
          def transform(value, row):
              total = row["price"] * row["qty"]
              return round(total * 0.9 if row["qty"] >= 10 else total, 2)
