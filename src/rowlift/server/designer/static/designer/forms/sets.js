// The steps over many records: join, aggregate and sort. `checks.js` has expect.

import { h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { field, iconButton, select } from "../../lib/widgets.js";
import { pickField } from "../dialogs/catalogue.js";
import { at } from "../tree.js";
import { choiceInput, folded, labelled, nameInput, settingInput, withCode } from "./controls.js";
import { endpointForm } from "./endpoint.js";
import { freeParameters } from "./entry.js";
import { Holder } from "./holder.js";
import { pythonInput } from "./python.js";

const GROUP_CODE = "def transform(rows):\n    return len(rows)\n";
const [RECORDS, PYTHON] = ["records", "code"];

export function joinForm(form, path) {
  const holder = new Holder(form, path);
  const withSteps = at(holder.node, "with", "input") || at(holder.node, "with", "steps");
  const choice = (key, options, hint) =>
    field(key, choiceInput(holder, key, [["", "reject (default)"], ...options]), hint);
  return [
    h("h3", "The other input"),
    endpointForm(form, [...path, "with", ...(withSteps ? ["input"] : [])], "source"),
    withSteps && h("button", { onclick: form.showYaml }, "Edit its steps in the YAML"),
    h("h3", "Matching"),
    settingInput(holder, "on", "id", "A name, `[a, b]`, or `{ours: theirs}`."),
    settingInput(holder, "take", "All but the key", "`[a, b]`, or `{new_name: theirs}`."),
    choice("missing", ["null", "drop"], "What becomes of a record with no match."),
    choice("many", ["first", "all"], "What becomes of a record with several."),
  ];
}

export function sortForm(form, path) {
  const holder = new Holder(form, path);
  return [
    settingInput(holder, "by", "[a, -b]", "A name or a list. `-` before a name is descending."),
    settingInput(holder, "limit", "All", "How many records to keep. The rest are filtered."),
    settingInput(holder, "per", "", "Fields for each of whose values `limit` counts."),
  ];
}

export function aggregateForm(form, path) {
  const holder = new Holder(form, path);
  const names = holder.get("fields")?.entries?.map(([name]) => name) ?? [];
  const kinds = [
    [RECORDS, "count of records"],
    ...form.session.catalog.aggregates,
    [PYTHON, "Python, for a group's rows"],
  ];
  const add = async (kind) => {
    const made = await measureOf(form.session, kind);
    if (!made) return;
    await holder.edit((path, node) => {
      let name = made.name;
      for (let number = 2; at(node, "fields", name); number++) name = `${made.name}_${number}`;
      return [{ op: "set", path: [...path, "fields", name], typed: JSON.stringify(made.value) }];
    });
    form.session.emit("added");
  };
  return [
    settingInput(holder, "by", "One group", "A name, or a list such as `[day, shop]`."),
    windowForm(form, [...path, "window"]),
    names.map((name) => measure(form, [...path, "fields", name])),
    adder("Add an aggregate", kinds, add),
  ];
}

/** A menu that stays on its label, and calls `add(choice)`. */
export function adder(label, options, add) {
  const onchange = ({ target }) => {
    const chosen = target.value;
    target.value = "";
    if (chosen) add(chosen);
  };
  const menu = select([["", `${label}…`], ...options], "", { "aria-label": label, onchange });
  return h(".row.tight", icon("add"), menu);
}

async function measureOf(session, kind) {
  if (kind === RECORDS) return { name: "records", value: "count" };
  if (kind === PYTHON) return { name: "result", value: { code: GROUP_CODE } };
  const chosen = await pickField(session.fieldsBefore(session.selected));
  const name = chosen && `${kind}_${chosen.name.replace(/\W+/g, "_")}`;
  return chosen && { name, value: { [kind]: chosen.name } };
}

function measure(form, path) {
  const holder = new Holder(form, path);
  const kind = [...form.session.catalog.aggregates, "function"].find((it) => holder.get(it));
  const remove = iconButton("remove", "Remove", () => holder.remove());
  const card = h(
    "section.card.stack.rule",
    h(".row.tight", nameInput(holder), labelled(holder, remove, (name) => `Remove ${name}`)),
    holder.node.text === "count" && h("p.hint", "The number of records."),
    kind && settingInput(holder, kind, kind === "function" ? "module:name" : "A field"),
    holder.get("code") && pythonInput(holder, "code"),
    (holder.get("function") || holder.get("parameters")) && freeParameters(holder),
  );
  return labelled(holder, card, (name) => `Field ${name}`);
}

function windowForm(form, path) {
  const holder = new Holder(form, path, { optional: true });
  return folded(
    form,
    path,
    "Windows of time",
    [
      h("p.hint", withCode("An endless input needs them. Give `time`, and `size` or `gap`.")),
      settingInput(holder, "time", "A field", "Or `message.time`, when each message arrived."),
      settingInput(holder, "size", "1m", "The length of a window."),
      settingInput(holder, "every", "The size", "How often one starts, for windows that overlap."),
      settingInput(holder, "gap", "", "In place of `size`: the silence that ends a session."),
      settingInput(holder, "wait", "0s", "How long a window stays open for late records."),
    ],
    Boolean(holder.node),
  );
}
