// The form for whatever is selected in the list of steps.

import { h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { empty, iconButton } from "../../lib/widgets.js";
import { moveStep, removeStep } from "../adding.js";
import { INPUT, OUTPUT } from "../session.js";
import { at, stepsPath } from "../tree.js";
import { expectForm } from "./checks.js";
import { textInput, withCode } from "./controls.js";
import { endpointForm } from "./endpoint.js";
import { fieldsForm } from "./fields.js";
import { chooseFunction, functionForm, liftingOf } from "./function.js";
import { Holder } from "./holder.js";
import { inputForm } from "./input.js";
import { codeInput } from "./python.js";
import { schemaForm } from "./schema.js";
import { aggregateForm, joinForm, sortForm } from "./sets.js";

const SET_FORMS = { join: joinForm, aggregate: aggregateForm, sort: sortForm, expect: expectForm };

export function selectedForm(form) {
  const { session } = form;
  if (session.selected === INPUT) return inputForm(form);
  if (session.selected === OUTPUT) {
    return [
      h(
        "p.hint",
        "The output receives what leaves the last step. The designer never writes to it.",
      ),
      endpointForm(form, ["output"], "destination"),
    ];
  }
  const path = [...stepsPath(session.tree), session.selected - 1];
  return [
    heading(form, path),
    path[0] === "spec" ? onlyAsYaml(form, "This is a DataCater step") : body(form, path),
  ];
}

export function onlyAsYaml(form, title) {
  return empty(title, h("button", { onclick: form.showYaml }, "Edit the YAML"));
}

function heading(form, path) {
  const { session } = form;
  const number = session.selected;
  const holder = new Holder(form, path);
  const name = textInput(holder, "name", {
    placeholder: `step ${number}`,
    "aria-label": "Name of the step",
    class: "grow title",
    index: 0,
  });
  return h(
    ".row.tight",
    name,
    iconButton("up", "Move the step up", () => moveStep(session, -1), {
      disabled: number === 1,
      "data-key": "up",
      "data-repeats": true,
    }),
    iconButton("down", "Move the step down", () => moveStep(session, 1), {
      disabled: number === session.steps.length,
      "data-key": "down",
      "data-repeats": true,
    }),
    iconButton("remove", "Delete the step", () => removeStep(session, holder.place)),
  );
}

function body(form, path) {
  const has = (key) => at(form.session.tree, ...path, key);
  if (has("schema")) return schemaForm(form, [...path, "schema"]);
  if (has("fields")) return fieldsForm(form, [...path, "fields"]);
  const set = Object.keys(SET_FORMS).find(has);
  if (set) return SET_FORMS[set](form, [...path, set]);
  if (has("sql"))
    return [
      h("p.hint", withCode("One DuckDB `SELECT` over the table `input`.")),
      codeInput(new Holder(form, path), "sql", "sql"),
    ];
  if (has("filter")) return lifted(form, [...path, "filter"], "filter");
  if (has("destination"))
    return [
      ownTransformer(form, [...path, "transformer"]),
      h("h3", "Destination"),
      endpointForm(form, [...path, "destination"], "destination"),
    ];
  if (has("transformer")) return lifted(form, [...path, "transformer"], "transformer");
  return onlyAsYaml(form, "This step does nothing yet");
}

function lifted(form, path, role, ...more) {
  const { badge, why } = liftingOf(form);
  return [functionForm(form, path, role, { after: [badge, more] }), why];
}

function ownTransformer(form, path) {
  const { session } = form;
  const holder = new Holder(form, path);
  if (!holder.node) {
    const index = at(session.tree, ...path.slice(0, -1)).entries.findIndex(
      ([key]) => key === "destination",
    );
    return h(
      "button.adder",
      { onclick: () => chooseFunction(holder, "transformer", index) },
      icon("add"),
      "Transform for this destination only",
    );
  }
  const remove = iconButton("remove", "Remove the transformer", () => holder.remove());
  return [
    h("h3", "Transformer, for this destination only"),
    lifted(form, path, "transformer", h("span.grow"), remove),
  ];
}
