// A step with a function for each of some fields.

import { h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { field, iconButton } from "../../lib/widgets.js";
import { addField } from "../adding.js";
import { at } from "../tree.js";
import { checkbox, choiceInput, FIELD_NAMES, folded, Holder } from "./controls.js";
import { chooseFunction, functionForm, liftingOf } from "./function.js";

export function fieldsForm(form, path) {
  const names = at(form.session.tree, ...path).entries?.map(([name]) => name) ?? [];
  return [
    names.map((name, index) => rule(form, [...path, name], index, names.length)),
    h("button.adder", { onclick: () => addField(form.session) }, icon("add"), "Add a field"),
  ];
}

/** A key's name. It changes when the control is left, since each name on the way would be an error. */
export function nameInput(session, path) {
  const onchange = ({ target }) =>
    session.edit(target.value ? [{ op: "rename", path, text: target.value }] : []);
  return h("input.name.grow", {
    type: "text",
    value: path.at(-1),
    list: FIELD_NAMES,
    spellcheck: "false",
    "aria-label": "Field name",
    onchange,
  });
}

function rule(form, path, index, count) {
  const { session } = form;
  const name = path.at(-1);
  const holder = new Holder(form, path);
  const { badge, why } = liftingOf(form, name);
  const move = (to) => () => session.edit([{ op: "move", path, index: to }]);
  const tick = (key, label, title, more) =>
    h("label.row.tick", { title }, checkbox(holder, key, more), label);
  const returns = choiceInput(holder, "returns", [
    ["", "The field's own type"],
    ...session.catalog.types,
    "array",
    "any",
  ]);
  return h(
    "section.card.stack.rule",
    { "aria-label": `Field ${name}` },
    h(
      ".row.tight",
      nameInput(session, path),
      count > 1 && iconButton("up", `Move ${name} up`, move(index - 1), { disabled: !index }),
      count > 1 &&
        iconButton("down", `Move ${name} down`, move(index + 1), { disabled: index === count - 1 }),
      iconButton("remove", `Remove ${name}`, () => session.edit([{ op: "remove", path }])),
    ),
    functionForm(form, path, "field", { after: badge }),
    why,
    h(
      ".row.wrap.ticks",
      tick("nulls", "Skip nulls", "Leave a null as it is, without calling the function", {
        on: "skip",
      }),
      tick("new", "New field", "Create the field where it is absent"),
      tick("optional", "Optional", "Let the whole input lack the field"),
    ),
    folded(
      form,
      path,
      "Condition and result type",
      [condition(form, [...path, "when"]), field("returns", returns)],
      Boolean(holder.get("when") || holder.get("returns")),
    ),
  );
}

function condition(form, path) {
  if (!at(form.session.tree, ...path)) {
    return h(
      "button.adder",
      { onclick: () => chooseFunction(form, path, "condition") },
      icon("add"),
      "Only when…",
    );
  }
  const remove = iconButton("remove", "Remove the condition", () =>
    form.session.edit([{ op: "remove", path }]),
  );
  return functionForm(form, path, "condition", {
    before: h("b", "when"),
    after: [h("span.grow"), remove],
  });
}
