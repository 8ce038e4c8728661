// A catalogue entry where it is used: its version, and a control for each of its parameters.

import { h } from "../../lib/dom.js";
import { field } from "../../lib/widgets.js";
import { textAt } from "../tree.js";
import { choiceInput, folded, parameterInput, textInput, withCode } from "./controls.js";
import { Holder } from "./holder.js";
import { pythonInput } from "./python.js";

const MOST_UNFOLDED = 4;

/** The versions of a key, oldest first. A transform and a filter may share a key. */
export function versionsOf(catalog, key, uses) {
  return catalog.entries.filter((entry) => entry.key === key && uses.includes(entry.use));
}

export function entryForm(form, path, uses) {
  const { catalog, tree } = form.session;
  const holder = new Holder(form, path);
  const versions = versionsOf(catalog, textAt(tree, ...path, "type"), uses);
  const written = textAt(tree, ...path, "version").replace(/^v?/i, "v");
  const entry =
    versions.findLast(({ version }) => `${version}.`.startsWith(`${written}.`)) ?? versions.at(-1);
  if (!entry) return null;
  const choices = versions.map(({ version }) => version).reverse();
  const majors = [...new Set(choices.map((version) => version.split(".")[0]))];
  const testsField = entry.use === "condition" && uses.includes("filter");
  const parameters = new Holder(form, [...path, "parameters"], { optional: true });
  return [
    h("p.hint", withCode(entry.description.split("\n\n")[0])),
    parametersForm(parameters, [...(testsField ? [catalog.field] : []), ...entry.parameters]),
    entry.open && freeParameters(holder),
    h(
      "label.row.version",
      h("span.muted", "Version"),
      choiceInput(
        holder,
        "version",
        [
          ["", `Latest (${choices[0]})`],
          ...majors.map((major) => [major, `${major}, its latest release`]),
          ...choices,
        ],
        { index: 1 },
      ),
    ),
  ];
}

/** Optional parameters that are not set fold away when there are many. */
export function parametersForm(holder, parameters) {
  const control = (it) =>
    it.kind === "code" ? pythonInput(holder, it.name) : parameterInput(holder, it);
  const main = (it, index) =>
    parameters.length <= MOST_UNFOLDED || !index || it.required || holder.get(it.name);
  const rest = parameters.filter((it, index) => !main(it, index));
  return [
    parameters.filter(main).map(control),
    rest.length > 0 &&
      folded(holder.form, holder.path, `More options (${rest.length})`, rest.map(control)),
  ];
}

export function freeParameters(holder) {
  const input = textInput(holder, "parameters", { exact: false, placeholder: "{name: value}" });
  const given = Boolean(holder.get("parameters"));
  return folded(
    holder.form,
    [...holder.path, "config"],
    "Parameters",
    field("parameters", input, withCode("Passed as a last argument, `config`.")),
    given,
  );
}
