// An expect step: a card for each check.

import { h } from "../../lib/dom.js";
import { iconButton } from "../../lib/widgets.js";
import { pickField } from "../dialogs/catalogue.js";
import { at, checkKind, typed } from "../tree.js";
import { settingInput, withCode } from "./controls.js";
import { Holder } from "./holder.js";
import { codeInput } from "./python.js";
import { adder } from "./sets.js";

const BOUNDS = ["min", "max", "equals"];
const TITLES = {
  rows: "The number of records",
  unique: "Repeated values",
  nulls: "Records with no value",
  sql: "A query whose rows are failures",
};

export function expectForm(form, path) {
  const { session } = form;
  const holder = new Holder(form, path);
  const items = holder.node.items;
  const kinds = [
    ...Object.entries(TITLES).map(([kind, title]) => [kind, `${kind}: ${title.toLowerCase()}`]),
    ...session.catalog.aggregates.filter((it) => it !== "list"),
  ];
  const add = async (kind) => {
    const check = await checkOf(session, kind);
    if (!check) return;
    const text = JSON.stringify(check);
    await holder.edit((path, node) =>
      node.items
        ? [{ op: "insert", path: [...path, node.items.length], typed: text }]
        : [{ op: "set", path, typed: `[${typed(node)}, ${text}]` }],
    );
    session.emit("added");
  };
  return [
    h(
      "p.hint",
      "If a check fails, a run publishes nothing. ",
      withCode("A bound is a value, a share such as `2%`, or `{footer: 2}` for a footer's cell."),
    ),
    items ? items.map((_, index) => card(form, [...path, index], true)) : card(form, path, false),
    adder("Add a check", kinds, add),
  ];
}

async function checkOf(session, kind) {
  if (kind === "rows") return { rows: { min: 1 } };
  if (kind === "sql") return { sql: "select * from input where false\n" };
  const name = (await pickField(session.fieldsBefore(session.selected)))?.name;
  if (name === undefined) return null;
  if (kind in TITLES) return { [kind]: name };
  return BOUNDS.includes(kind) ? { [kind]: { field: name, min: 0 } } : { [kind]: name, min: 0 };
}

function card(form, path, removable) {
  const holder = new Holder(form, path);
  const kind = checkKind(holder.node);
  const title = TITLES[kind] ?? `The ${kind ?? "check"} of a field`;
  return h(
    "section.card.stack.rule",
    { "aria-label": title },
    h(
      ".row.tight",
      h("b.grow", title),
      removable && iconButton("remove", "Remove the check", () => holder.remove()),
    ),
    kind === "sql" ? codeInput(holder, kind, "sql") : kind && measured(form, holder, kind),
  );
}

/** A setting stands beside the check's kind or within it, and is edited where it stands. */
function measured(form, outer, kind) {
  const subject = outer.get(kind);
  const nested = subject.entries && !at(subject, "footer");
  const inner = nested && new Holder(form, [...outer.path, kind]);
  const home = (key) => (inner && (key === kind || !outer.get(key)) ? inner : outer);
  const none = kind === "unique" || kind === "nulls";
  const bounds = BOUNDS.filter((key) => inner || (key !== kind && kind !== "rows"));
  return [
    !(inner && kind === "rows") && settingInput(inner || outer, inner ? "field" : kind, ""),
    h(
      ".row.bounds",
      bounds.map((key) => settingInput(home(key), key, none && key === "max" ? "0" : "")),
    ),
    settingInput(home("by"), "by", "The whole set", "Each group of these fields must pass."),
  ];
}
