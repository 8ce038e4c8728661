// A schema: a line for each field, which opens to the settings that its type takes.

import { h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { field, iconButton } from "../../lib/widgets.js";
import { draftedStep } from "../adding.js";
import { pickField, pickFunction } from "../dialogs/catalogue.js";
import { at } from "../tree.js";
import { checkbox, choiceInput, folded, Holder, textInput } from "./controls.js";
import { nameInput } from "./fields.js";
import { functionForm, liftingOf } from "./function.js";

const MOMENT = ["min", "max", "pattern"];
const SETTINGS = {
  string: ["min_length", "max_length", "pattern", "allow_blank"],
  char: [],
  bytes: ["min_length", "max_length"],
  boolean: ["true_values", "false_values"],
  decimal: ["min", "max", "precision", "scale", "decimal"],
  date: MOMENT,
  time: MOMENT,
  datetime: [...MOMENT, "timezone"],
};
const OF_NUMBERS = ["min", "max", "decimal"];
const OF_VALUES = ["allowed", "default", "null_values"];
const CHOICES = { allow_blank: ["true", "false"], array: ["true", "false"], decimal: [".", ","] };
const EXACT = ["pattern", "timezone", "description"];
const EXAMPLES = {
  allowed: "[a, b]",
  null_values: "[NA, n/a]",
  true_values: "[Y]",
  false_values: "[N]",
  timezone: "Europe/Oslo",
};
const ON_THE_LINE = ["type", "required", "fields", "rules"];

export function schemaForm(form, path) {
  const { session } = form;
  const holder = new Holder(form, path);
  if (at(session.tree, ...path).text) {
    return field(
      "Schema file",
      textInput(new Holder(form, path.slice(0, -1)), "schema"),
      "Its path starts at the pipeline's folder.",
    );
  }
  const { badge, why } = liftingOf(form);
  return [
    h(
      ".row",
      h("h3", "Fields"),
      badge,
      h("span.grow"),
      h(
        "button",
        {
          disabled: !session.sample,
          title: "Replace this step with a schema that accepts the sample",
          onclick: () => redraft(session, path.slice(0, -1)),
        },
        "Draft from the sample",
      ),
    ),
    why,
    fieldList(form, [...path, "fields"]),
    h(
      ".pair",
      field(
        "extra_fields",
        choiceInput(holder, "extra_fields", [["", "keep (default)"], "drop", "reject"]),
      ),
      field("mode", choiceInput(holder, "mode", [["", "both (default)"], "convert", "validate"])),
    ),
    rules(form, [...path, "rules"]),
  ];
}

async function redraft(session, path) {
  const block = await draftedStep(session, path[1]);
  const name = at(session.tree, ...path, "name");
  if (!block) return;
  await session.edit([
    { op: "insert", path, block: name ? `name: ${name.inline}\n${block}` : block },
    { op: "remove", path: [path[0], path[1] + 1] },
  ]);
}

function fieldList(form, path) {
  const { session } = form;
  const names = at(session.tree, ...path)?.entries?.map(([name]) => name) ?? [];
  const add = async () => {
    const known = path.length > 4 ? [] : session.fieldsBefore(session.selected);
    const name = await pickField(
      known.filter((it) => !names.includes(it)),
      names,
    );
    if (name) session.edit([{ op: "set", path: [...path, name], typed: "{type: string}" }]);
  };
  return h(
    ".schema",
    names.length > 0 &&
      h(
        ".line.heads",
        { "aria-hidden": true },
        h("span", "Name"),
        h("span", "Type"),
        h("span", "Required"),
      ),
    names.map((name) => fieldLine(form, [...path, name])),
    h("button.adder", { onclick: add }, icon("add"), "Add a field"),
  );
}

function fieldLine(form, path) {
  const { session } = form;
  const name = path.at(-1);
  const holder = new Holder(form, path, { shorthand: "type" });
  const implied = holder.get("fields") || holder.get("entity") ? "record" : "string";
  const type = holder.get("type")?.text || implied;
  const set =
    at(session.tree, ...path)
      .entries?.map(([key]) => key)
      .filter((key) => !ON_THE_LINE.includes(key)) ?? [];
  const id = JSON.stringify(path);
  const open = form.opened.get(id) ?? false;
  const toggle = () => {
    form.opened.set(id, !open);
    form.rebuild();
  };
  const types = holder.get("type")
    ? session.catalog.types
    : [["", implied], ...session.catalog.types];
  const keys = type === "record" ? [] : [...(SETTINGS[type] ?? OF_NUMBERS), ...OF_VALUES];
  return [
    h(
      ".line",
      { role: "group", "aria-label": `Field ${name}` },
      nameInput(session, path),
      choiceInput(holder, "type", types, { "aria-label": "Type", index: 0 }),
      checkbox(holder, "required", { "aria-label": "Required" }),
      iconButton("more", `Settings of ${name}`, toggle, {
        "aria-expanded": open,
        class: set.length ? "has-settings" : null,
      }),
      iconButton("remove", `Remove ${name}`, () => session.edit([{ op: "remove", path }])),
    ),
    open &&
      h(
        ".settings.stack",
        h(
          ".pair",
          [...new Set([...keys, "array", ...set, "description"])].map((key) =>
            setting(holder, key, type),
          ),
        ),
        type === "record" && !holder.get("entity") && fieldList(form, [...path, "fields"]),
      ),
  ];
}

function setting(holder, key, type) {
  if (CHOICES[key]) return field(key, choiceInput(holder, key, [["", "Not set"], ...CHOICES[key]]));
  const placeholder =
    key === "pattern" ? (type === "string" ? "[A-Z]{2}\\d+" : "dd/MM/yyyy") : EXAMPLES[key];
  return field(key, textInput(holder, key, { exact: EXACT.includes(key), placeholder }));
}

function rules(form, path) {
  const { session } = form;
  const items = at(session.tree, ...path)?.items ?? [];
  const add = async () => {
    const chosen = await pickFunction(session, "filter");
    if (chosen)
      session.edit([
        { op: "insert", path: [...path, items.length], typed: JSON.stringify(chosen) },
      ]);
  };
  const card = (_, index) => {
    const remove = () =>
      session.edit([{ op: "remove", path: items.length > 1 ? [...path, index] : path }]);
    const name = textInput(new Holder(form, [...path, index]), "name", {
      placeholder: "Name",
      "aria-label": "Name of the rule",
      class: "grow",
      index: 0,
    });
    return h(
      "section.card.stack.rule",
      functionForm(form, [...path, index], "filter", {
        after: [name, iconButton("remove", "Remove the rule", remove)],
      }),
    );
  };
  return folded(
    form,
    path,
    `Rules on the whole record (${items.length})`,
    [items.map(card), h("button.adder", { onclick: add }, icon("add"), "Add a rule")],
    items.length > 0,
  );
}
