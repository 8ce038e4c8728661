name: accounts
tasks:
  - name: accounts
    steps:
      - name: accounts
        type: json
        options: {path: out/accounts.json}
        count: {records: 1000}
        fields:
          - name: id
            options: {regex: "ACC[0-9]{8}"}
        transformation:
          className: my_transformers.Tagged
          mode: per-record
          options: {tag: TEST}
