# From this folder: rowlift generate bank.yaml
name: bank
dataSources:
  - name: ledger
    connection: {type: parquet}
    steps:
      - name: accounts
        options: {path: out/accounts.parquet}
        count: {records: 1000}
        fields:
          - {name: number, options: {regex: "ACC[0-9]{8}"}}
          - {name: holder, options: {expression: "#{Name.name}"}}
          - {name: balance, type: "decimal(10,2)", options: {mean: 2500, stddev: 900}}
      - name: payments
        options: {path: out/payments.parquet}
        count:
          perField: {fieldNames: [account], options: {min: 1, max: 20}}
        fields:
          - {name: account}
          - {name: at, type: timestamp, options: {withinDays: 30}}
          - {name: amount, type: double, options: {min: 1, max: 500, round: 2}}
foreignKeys:
  - source: {dataSource: ledger, step: accounts, fields: [number]}
    generate: [{dataSource: ledger, step: payments, fields: [account]}]
