// A schema: a line for each field, which opens to the settings that its type takes.

import { h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { field, iconButton, toast } from "../../lib/widgets.js";
import { pickField, pickFunction } from "../dialogs/catalogue.js";
import { redraft } from "../dialogs/redrafting.js";
import { at } from "../tree.js";
import { checkbox, choiceInput, folded, labelled, nameInput, textInput } from "./controls.js";
import { functionForm, liftingOf } from "./function.js";
import { Holder } from "./holder.js";
import { retyping, typeOf, unfitSettings } from "./retyping.js";

const OF_VALUES = ["default", "null_values", "aliases"];
const CHOICES = {
  allow_blank: ["true", "false"],
  array: ["true", "false"],
  decimal: [".", ","],
  epoch: ["seconds", "millis", "micros"],
};
const EXACT = ["pattern", "timezone", "description"];
const PATTERNS = { text: "[A-Z]{2}\\d+", number: "$#,##0.00", date: "dd/MM/yyyy", time: "HH:mm" };
const EXAMPLES = {
  allowed: "[a, b]",
  aliases: "[old_name]",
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
  if (at(session.tree, ...path, "model")) {
    return field("Model", textInput(holder, "model"), "A Python class, as module:name.");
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
          title: "Add the fields of the sample that this schema lacks",
          onclick: () => redraft(holder).catch(toast),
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

function fieldList(form, path) {
  const { session } = form;
  const holder = new Holder(form, path);
  const names = () => holder.node?.entries?.map(([name]) => name) ?? [];
  const add = async () => {
    await session.settled();
    // A schema declares the keys of one record, and takes no paths.
    const { columns = [] } = (path.length === 4 && session.view?.steps[session.selected - 1]) || {};
    const chosen = await pickField(
      columns.map(({ name }) => name),
      { taken: names() },
    );
    if (chosen)
      holder.edit((path) => [{ op: "set", path: [...path, chosen.name], typed: "{type: string}" }]);
  };
  return h(
    ".schema",
    names().length > 0 &&
      h(
        ".line.heads",
        { "aria-hidden": true },
        h("span", "Name"),
        h("span", "Type"),
        h("span", "Required"),
      ),
    names().map((name) => fieldLine(form, [...path, name])),
    h("button.adder", { onclick: add }, icon("add"), "Add a field"),
  );
}

function fieldLine(form, path) {
  const holder = new Holder(form, path, { shorthand: "type" });
  const type = typeOf(holder.node);
  const { settings = [], family } = form.session.catalog.types.find((it) => it.name === type) ?? {};
  const set =
    holder.node.entries?.map(([key]) => key).filter((it) => !ON_THE_LINE.includes(it)) ?? [];
  const fold = form.fold(path);
  const toggle = () => {
    fold.open = !fold.open;
    form.rebuild();
  };
  const more = iconButton("more", "Settings", toggle, {
    "aria-expanded": Boolean(fold.open),
    class: set.length ? "has-settings" : null,
  });
  const remove = iconButton("remove", "Remove", () => holder.remove());
  const line = h(
    ".line",
    { role: "group" },
    nameInput(holder),
    typeInput(holder),
    checkbox(holder, "required", { "aria-label": "Required" }),
    labelled(holder, more, (name) => `Settings of ${name}`),
    labelled(holder, remove, (name) => `Remove ${name}`),
  );
  const keys = type === "record" ? [] : [...settings, ...OF_VALUES];
  return [
    labelled(holder, line, (name) => `Field ${name}`),
    fold.open &&
      h(
        ".settings.stack",
        h(
          ".pair",
          [...new Set([...keys, "array", ...set, "description"])].map((key) =>
            setting(holder, key, family),
          ),
        ),
        type === "record" && !holder.get("entity") && fieldList(form, [...path, "fields"]),
      ),
  ];
}

function typeInput(holder) {
  const { catalog } = holder.session;
  const input = choiceInput(
    holder,
    "type",
    catalog.types.map(({ name }) => name),
    {
      "aria-label": "Type",
      implied: typeOf(holder.node),
      edits: (path, node, type) => retyping(catalog, path, node, type),
    },
  );
  input.addEventListener("change", () => {
    const unfit = unfitSettings(catalog, holder.node, input.value);
    if (unfit.length) toast(`Removed what does not suit ${input.value}: ${unfit.join(", ")}.`);
  });
  return input;
}

function setting(holder, key, family) {
  if (CHOICES[key]) return field(key, choiceInput(holder, key, [["", "Not set"], ...CHOICES[key]]));
  const placeholder = key === "pattern" ? PATTERNS[family] : EXAMPLES[key];
  return field(key, textInput(holder, key, { exact: EXACT.includes(key), placeholder }));
}

function rules(form, path) {
  const { session } = form;
  const list = new Holder(form, path);
  const items = list.node?.items ?? [];
  const add = async () => {
    const chosen = await pickFunction(session, "filter");
    if (chosen)
      list.edit((path, node) => [
        { op: "insert", path: [...path, node?.items?.length ?? 0], typed: JSON.stringify(chosen) },
      ]);
  };
  const card = (_, index) => {
    const rule = new Holder(form, [...path, index]);
    const remove = () =>
      rule.edit((path) => [
        { op: "remove", path },
        ...(list.node.items.length > 1 ? [] : [{ op: "unset", path: list.path }]),
      ]);
    const name = textInput(rule, "name", {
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
