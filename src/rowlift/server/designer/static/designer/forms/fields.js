// A step with a function for each of some fields.

import { h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { field, iconButton } from "../../lib/widgets.js";
import { addField } from "../adding.js";
import { at } from "../tree.js";
import { checkbox, choiceInput, folded, labelled, nameInput } from "./controls.js";
import { chooseFunction, functionForm, liftingOf } from "./function.js";
import { Holder } from "./holder.js";

export function fieldsForm(form, path) {
  const names = at(form.session.tree, ...path).entries?.map(([name]) => name) ?? [];
  return [
    names.map((name, index) => rule(form, [...path, name], index, names.length)),
    h("button.adder", { onclick: () => addField(form.session) }, icon("add"), "Add a field"),
  ];
}

function rule(form, path, index, count) {
  const { session } = form;
  const holder = new Holder(form, path);
  const { badge, why } = liftingOf(form, holder);
  const button = (picture, label, onclick, disabled) =>
    labelled(holder, iconButton(picture, label(path.at(-1)), onclick, { disabled }), label);
  const move = (way, to) =>
    button(
      way,
      (name) => `Move ${name} ${way}`,
      () => holder.edit((path) => [{ op: "move", path, index: to }]),
      to < 0 || to === count,
    );
  const tick = (key, label, title, more) =>
    h("label.row.tick", { title }, checkbox(holder, key, more), label);
  const returns = choiceInput(holder, "returns", [
    ["", "The field's own type"],
    ...session.catalog.types.map(({ name }) => name),
    "array",
    "any",
  ]);
  const card = h(
    "section.card.stack.rule",
    h(
      ".row.tight",
      nameInput(holder),
      count > 1 && [move("up", index - 1), move("down", index + 1)],
      button(
        "remove",
        (name) => `Remove ${name}`,
        () => holder.remove(),
      ),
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
  return labelled(holder, card, (name) => `Field ${name}`);
}

function condition(form, path) {
  const holder = new Holder(form, path);
  if (!holder.node) {
    return h(
      "button.adder",
      { onclick: () => chooseFunction(holder, "condition") },
      icon("add"),
      "Only when…",
    );
  }
  const remove = iconButton("remove", "Remove the condition", () => holder.remove());
  return functionForm(form, path, "condition", {
    before: h("b", "when"),
    after: [h("span.grow"), remove],
  });
}
