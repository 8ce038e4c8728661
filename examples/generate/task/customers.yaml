name: customers
steps:
  - name: customers
    options: {path: out/customers.csv, header: true}
    count: {records: 500}
    fields:
      - {name: id, options: {regex: "C[0-9]{6}", isPrimaryKey: true}}
      - {name: name, options: {expression: "#{Name.name}"}}
      - {name: email, options: {expression: "#{Internet.emailAddress}", isUnique: true}}
      - {name: city, options: {expression: "#{Address.city}", enableNull: true}}
      - {name: joined, type: date, options: {min: 2020-01-01, max: 2026-01-01}}
