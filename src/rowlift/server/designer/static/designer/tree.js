// Reads the outline of a document: nodes with a `line`, and `entries`, `items` or `text`.

export function at(node, ...path) {
  for (const key of path) {
    node =
      typeof key === "number"
        ? node?.items?.[key]
        : node?.entries?.find(([name]) => name === key)?.[1];
  }
  return node;
}

export function textAt(node, ...path) {
  return at(node, ...path)?.text ?? "";
}

export function isTrue(node) {
  return /^(true|yes|on)$/i.test(node?.text ?? "");
}

/** As one would type it into a form. */
export function typed(node) {
  return node?.typed ?? (node ? inline(node) : "");
}

function inline(node) {
  if (node.items) return `[${node.items.map(inline).join(", ")}]`;
  if (!node.entries) return node.inline;
  const key = (name) => (/^[A-Za-z_]\w*$/.test(name) ? name : JSON.stringify(name));
  return `{${node.entries.map(([name, value]) => `${key(name)}: ${inline(value)}`).join(", ")}}`;
}

/** Where the steps stand. A DataCater file has them under `spec`, in a form of its own. */
export function stepsPath(tree) {
  return at(tree, "spec") ? ["spec", "steps"] : ["steps"];
}

export function stepsOf(tree) {
  return at(tree, ...stepsPath(tree))?.items ?? [];
}

/** The number, from 1, of the step that has this line, or 0. */
export function stepAtLine(tree, line) {
  const section = tree?.entries?.findLast(([, node]) => node.line <= line)?.[0];
  return section === stepsPath(tree)[0]
    ? stepsOf(tree).findLastIndex((step) => step.line <= line) + 1
    : 0;
}

export function functionLabel(node) {
  return textAt(node, "type") || textAt(node, "function") || (at(node, "code") ? "Python" : "");
}

export function endpointLabel(node) {
  return textAt(node, "type") || node?.text || typed(at(node, "path")) || "file";
}

/** What a check measures. `min` and `max` are bounds, unless nothing else says that. */
export function checkKind(check) {
  const keys = check?.entries?.map(([key]) => key).filter((it) => it !== "by" && it !== "equals");
  return keys?.find((it) => it !== "min" && it !== "max") ?? keys?.[0];
}

/** What kind of step it is, and a few words on what it holds. */
export function summaryOf(step) {
  const [schema, filter, fields, transformer, destination] = [
    "schema",
    "filter",
    "fields",
    "transformer",
    "destination",
  ].map((key) => at(step, key));
  const names = (node) => node?.entries?.map(([name]) => name).join(", ") ?? "";
  if (schema) return ["Schema", (at(schema, "model") ?? schema).text ?? names(at(schema, "fields"))];
  if (fields) return ["Fields", names(fields)];
  const [join, aggregate, sort, expect, sql] = ["join", "aggregate", "sort", "expect", "sql"].map(
    (key) => at(step, key),
  );
  const by = (node) => (at(node, "by") ? `by ${typed(at(node, "by"))}` : "");
  if (join) return ["Join", endpointLabel(at(join, "with", "input") ?? at(join, "with"))];
  if (aggregate) return ["Aggregate", `${names(at(aggregate, "fields"))} ${by(aggregate)}`.trim()];
  if (sort) return ["Sort", by(sort)];
  if (expect) return ["Expect", (expect.items ?? [expect]).map(checkKind).join(", ")];
  if (sql) return ["SQL", sql.text ?? ""];
  if (filter) return ["Filter", functionLabel(filter)];
  if (destination) {
    return [
      "Destination",
      [functionLabel(transformer), endpointLabel(destination)].filter(Boolean).join(" → "),
    ];
  }
  return transformer ? ["Transformer", functionLabel(transformer)] : ["Step", ""];
}
