name: orders
steps:
  - name: orders
    options: {path: out/orders, partitionBy: status, saveMode: overwrite}
    fields:
      - {name: id, options: {uuid: ""}}
      - {name: customer}
      - {name: status, options: {oneOf: ["paid->8", "open->3", "refunded->1"]}}
      - name: lines
        type: array
        options: {arrayMinLen: 1, arrayMaxLen: 4}
        fields:
          - {name: product, options: {expression: "#{Commerce.productName}"}}
          - {name: price, type: "decimal(6,2)", options: {min: 1, max: 400}}
      - {name: items, type: int, options: {sql: "SIZE(lines)"}}
