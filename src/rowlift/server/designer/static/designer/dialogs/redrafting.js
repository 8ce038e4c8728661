// Merges a draft into a schema. What the schema declares stays, unless its new type is ticked.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { dialog, toast } from "../../lib/widgets.js";
import { draftedStep } from "../adding.js";
import { retyping, typeOf, unfitSettings } from "../forms/retyping.js";
import { at, textAt } from "../tree.js";

const SPELLING = ["pattern", "decimal"];

/** `schema` is the Holder of the step's schema. */
export async function redraft(schema) {
  const { session } = schema;
  await session.flushed();
  const yaml = schema.path && (await draftedStep(session, schema.path[1]));
  if (!yaml) return;
  const { tree } = await api("POST", "api/designer/edit", { body: { path: session.path, yaml } });
  if (!schema.node) return;
  const offers = [...differences(schema.node, schema.node, at(tree, "schema"), [], [])];
  if (!offers.length) return toast("The sample has nothing to add to this schema.");
  const chosen = at(schema.node, "fields")?.entries?.length
    ? await choose(session, offers)
    : offers;
  if (!chosen) return;
  const lines = yaml.split("\n");
  await schema.edit((path, node) => [
    ...chosen.filter((it) => it.declared).flatMap((it) => newType(session.catalog, path, it)),
    ...newFields(
      path,
      node,
      lines,
      chosen.filter((it) => !it.declared),
    ),
  ]);
}

/** Each drafted field that the shape lacks, or declares with another type. */
function* differences(root, shape, drafted, within, names) {
  for (const [name, draft] of at(drafted, "fields")?.entries ?? []) {
    const declared = at(shape, "fields", name);
    const label = [...names, name].join(".");
    const offer = { within: [...within, "fields"], name, label, draft, declared };
    const types = declared && [typeOf(declared), typeOf(draft)];
    if (!declared) {
      if (!inherits(root, shape, name)) yield offer;
    } else if (at(declared, "fields")) {
      yield* differences(root, declared, draft, [...offer.within, name], [...names, name]);
    } else if (types[0] !== types[1] && !types.includes("record")) {
      yield offer;
    }
  }
}

/** Declaring an inherited field again would replace its constraints. */
function inherits(root, shape, name) {
  const seen = new Set();
  while ((shape = at(root, "entities", textAt(shape, "extends"))) && !seen.has(shape)) {
    if (at(shape, "fields", name)) return true;
    seen.add(shape);
  }
  return false;
}

function choose({ catalog }, offers) {
  const ticks = offers.map((it) => h("input", { type: "checkbox", checked: !it.declared }));
  const row = ({ label, draft, declared }, index) => {
    const type = typeOf(draft);
    const lost = declared ? unfitSettings(catalog, declared, type) : [];
    const what = declared ? `change ${typeOf(declared)} to ${type}` : `add as ${type}`;
    const cost = lost.length > 0 && `, and remove its ${lost.join(", ")}`;
    return h("label.row", ticks[index], h("code.clip", label), h("span.muted", what, cost));
  };
  return dialog("Draft from the sample", (close) => {
    const apply = () => close(offers.filter((_, index) => ticks[index].checked));
    return [
      h("p", "Only what is ticked changes. Other fields, settings, rules and comments stay."),
      offers.map(row),
      h(
        ".actions",
        h("button", { onclick: () => close() }, "Cancel"),
        h("button.primary", { autofocus: true, onclick: apply }, "Apply"),
      ),
    ];
  });
}

function newType(catalog, path, { within, name, draft, declared }) {
  const spelling = draft.entries?.filter(([key]) => SPELLING.includes(key));
  return retyping(catalog, [...path, ...within, name], declared, typeOf(draft), spelling);
}

/** They are added as the draft's own lines, whose comments say what it noticed. */
function newFields(path, node, lines, offers) {
  return [...Map.groupBy(offers, (it) => JSON.stringify(it.within)).values()].flatMap((some) => {
    const { within } = some[0];
    const block = some.flatMap(({ draft }) => linesOf(lines, draft.line)).join("\n");
    const edit = { op: "extend", path: [...path, ...within], block };
    return at(node, ...within)?.entries
      ? [edit]
      : [{ op: "set", path: edit.path, typed: "{}" }, edit];
  });
}

/** The line of this number and those indented under it, moved to the margin. */
function linesOf(lines, number) {
  const [first, ...later] = lines.slice(number - 1);
  const indent = first.search(/\S/);
  const count = [...later, ""].findIndex((line) => line.search(/\S/) <= indent);
  return [first, ...later.slice(0, count)].map((line) => line.slice(indent));
}
