// Choosing from the catalogue: a step, a function, a connector, or the field to work on.

import { h } from "../../lib/dom.js";
import { coloured } from "../../lib/colour.js";
import { withCode } from "../forms/controls.js";
import { pick } from "./picker.js";

/** The kinds of entry that can stand in each place. The first is what Python code there is. */
export const USES = {
  field: ["field"],
  condition: ["condition"],
  filter: ["filter", "condition"],
  transformer: ["record", "payload"],
};
const TAGS = {
  field: "field",
  condition: "condition",
  filter: "filter",
  record: "record",
  payload: "payload",
  destination: "destination",
  source: "source",
};
const PYTHON = {
  field: [
    "Python for a field",
    "Gives one field a new value.",
    "def transform(value, row):\n    return value\n",
  ],
  condition: [
    "Python condition",
    "Where it is false, the value is left as it is.",
    "def filter(value, row):\n    return value is not None\n",
  ],
  filter: [
    "Python filter",
    "Keeps the records for which it is true.",
    "def filter(row):\n    return True\n",
  ],
  record: [
    "Python for a record",
    "Returns the record, or a list of them to fan out.",
    "def transform(row):\n    return row\n",
  ],
};
const SCHEMA = {
  label: "Schema",
  use: "schema",
  tag: "schema",
  words: "types validate convert draft",
  description:
    "Converts fields to their types and validates them. It starts as a draft from the sample.",
};
const SETS = [
  ["Join", "lookup enrich merge", "Adds the fields of the matching record of another input."],
  ["Aggregate", "group total sum count window", "Gives one record for each group or window."],
  ["Sort", "order top limit", "Orders the records, and can keep only the first of each group."],
  ["Expect", "check assert unique trailer", "Fails the run unless the whole set passes checks."],
  ["SQL", "query select duckdb", "Replaces the records with the rows of one DuckDB `SELECT`."],
].map(([label, words, description]) => ({
  label,
  words,
  description,
  use: label.toLowerCase(),
  tag: "many records",
}));
const NAMED = {
  label: "Function in a module",
  description: "A function of yours, named as `module:name`.",
  value: { function: "module:name" },
};

export function pickStep(session) {
  const uses = ["field", "record", "payload", "filter", "condition", "destination"];
  return browse("Add a step", [
    SCHEMA,
    ...["field", "filter", "record"].map(python),
    ...SETS,
    ...entries(session, uses),
  ]);
}

export async function pickFunction(session, role) {
  return (
    await browse("Choose a function", [
      python(USES[role][0]),
      NAMED,
      ...entries(session, USES[role]),
    ])
  )?.value;
}

export async function pickEndpoint(session, use) {
  return (await browse(`Choose a ${use}`, entries(session, [use])))?.label;
}

/**
 * Resolves to `{name, isNew}`. Any name may be typed, except those that are `taken`. A field is new
 * only if that is chosen, since a function that creates a mistyped field leaves the real one as it is.
 */
export function pickField(known, { taken = [], creates = false } = {}) {
  const item = (name, more) => ({ label: name, name, ...more });
  const invent = (name) =>
    taken.includes(name)
      ? item(name, { note: "is already declared", asTyped: true, disabled: true })
      : [
          item(name, { note: known.length ? "is not in the sample" : "", asTyped: true }),
          ...(creates
            ? [item(name, { note: "create it", tag: "new field", asTyped: true, isNew: true })]
            : []),
        ];
  return pick(
    "Which field?",
    known
      .filter((name) => !taken.includes(name))
      .map((name) => item(name, { alias: name.split(".").at(-1).replaceAll("[]", "") })),
    { placeholder: "Field name", invent, nothing: "Type the name of a field." },
  );
}

function python(use) {
  const [label, description, code] = PYTHON[use];
  return { label, description, use, tag: TAGS[use], words: "code", value: { code } };
}

/** The latest version of each. Entries that only hold code are what the Python items are for. */
function entries({ catalog }, uses) {
  const fitting = catalog.entries.filter(
    (it) => uses.includes(it.use) && !it.parameters.some(({ kind }) => kind === "code"),
  );
  return [...new Map(fitting.map((it) => [`${it.use} ${it.key}`, it])).values()]
    .map((it) => ({
      ...it,
      label: it.key,
      tag: TAGS[it.use],
      words: it.description,
      // Of two that share a key, as `webhook` does, the destination is the one that most people mean.
      preferred: it.use === "destination",
      value: { type: it.key },
    }))
    .sort((a, b) => uses.indexOf(a.use) - uses.indexOf(b.use) || a.key.localeCompare(b.key));
}

function browse(title, items) {
  const noted = items.map((it) => ({
    ...it,
    note: it.description.split(/\.(?:\s|$)/)[0].replaceAll("`", ""),
  }));
  return pick(title, noted, { placeholder: "Search the catalogue", describe });
}

function describe({ label, version, plugin, description, parameters = [], examples = [], value }) {
  const parameter = (it) => [
    h("dt", h("code", it.name), h("span.muted", ` ${it.label}${it.required ? ", required" : ""}`)),
    h("dd.hint", withCode(it.description)),
  ];
  const example = (it) =>
    h(
      "div",
      h("p.hint", it.title, it.parameters && [" with ", h("code", it.parameters)]),
      h("pre.code.snippet", coloured(`${it.given} → ${it.gives}`, "json")),
    );
  return [
    h(
      ".row",
      h("h2.clip", label),
      version && h("span.badge", version),
      plugin && h("span.badge", "plugin"),
    ),
    description.split("\n\n").map((paragraph) => h("p", withCode(paragraph))),
    value?.code && h("pre.code.snippet", coloured(value.code, "python")),
    parameters.length > 0 && [h("h3", "Parameters"), h("dl", parameters.map(parameter))],
    examples.length > 0 && [h("h3", "Examples"), examples.map(example)],
  ];
}
