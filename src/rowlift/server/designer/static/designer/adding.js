// Adding, moving and deleting steps.

import { api } from "../lib/api.js";
import { toast } from "../lib/widgets.js";
import { pickField, pickFunction, pickStep } from "./dialogs/catalogue.js";
import { OUTPUT } from "./session.js";
import { at, stepsPath } from "./tree.js";

/** After the selected step. */
export async function addStep(session) {
  await session.settled();
  if (!isEditable(session)) return;
  const chosen = await pickStep(session);
  const known = session.fieldsBefore(session.selected + 1);
  const value = chosen && (await stepFor(session, chosen, known));
  if (value) await insertStep(session, value);
}

/** A function for a field. It joins the selected step if that is one of fields, and has none for it. */
export async function addField(session, name) {
  if (!isEditable(session)) return;
  const path = ["steps", session.selected - 1, "fields"];
  const taken = at(session.tree, ...path)?.entries?.map(([key]) => key);
  const known = session.fieldsBefore(session.selected + 1);
  name ??= await pickField(known.filter((it) => !taken?.includes(it)));
  const chosen = name && (await pickFunction(session, "field"));
  if (!chosen) return;
  const rule = ruleFor(chosen, name, known);
  if (!taken || taken.includes(name))
    return insertStep(session, { typed: JSON.stringify({ fields: { [name]: rule } }) });
  await session.edit([{ op: "set", path: [...path, name], typed: JSON.stringify(rule) }]);
  session.emit("added");
}

/** The selected step, unless `number` names another. A held key may ask again before it has moved. */
export function moveStep(session, distance, number) {
  let to;
  const edits = (tree) => {
    const from = number ?? session.selected;
    if (
      Math.min(from, from + distance) < 1 ||
      Math.max(from, from + distance) > session.steps.length
    )
      return [];
    to = from + distance;
    return [{ op: "move", path: [...stepsPath(tree), from - 1], index: to - 1 }];
  };
  return session.edit(edits, { select: () => to });
}

export async function removeStep(session, number) {
  if (number < 1 || number === OUTPUT) return;
  const error = await session.edit([
    { op: "remove", path: [...stepsPath(session.tree), number - 1] },
  ]);
  if (!error) toast("Deleted the step. Undo brings it back.");
}

/** The lines of a schema step that accepts the sample as it is after that many steps, or null. */
export async function draftedStep(session, after) {
  const body = { ...session.request, after: Math.min(after, session.steps.length) };
  const { block, error } = await api("POST", "api/designer/draft", { body }).catch((error) => ({
    error,
  }));
  if (error) toast(error);
  return block ?? null;
}

function isEditable({ tree, syntaxError }) {
  if (syntaxError) toast({ message: "the YAML has an error", fix: "mend it first" });
  else if (at(tree, "spec"))
    toast({ message: "this is a DataCater file", fix: "add its steps in the YAML view" });
  else return true;
  return false;
}

async function insertStep(session, value) {
  const index = Math.min(session.selected, session.steps.length);
  const error = await session.edit([{ op: "insert", path: ["steps", index], ...value }], {
    select: () => index + 1,
  });
  if (!error) session.emit("added");
}

async function stepFor(session, { use, value }, known) {
  const step = (content) => ({ typed: JSON.stringify(content) });
  if (use === "schema") {
    const block = session.sample && (await draftedStep(session, session.selected));
    return block ? { block } : step({ schema: { fields: {} } });
  }
  if (use === "field" || use === "condition") {
    const name = await pickField(known);
    if (!name) return null;
    if (use === "condition") return step({ filter: { ...value, parameters: { field: name } } });
    return step({ fields: { [name]: ruleFor(value, name, known) } });
  }
  return step({ [["filter", "destination"].includes(use) ? use : "transformer"]: value });
}

function ruleFor(chosen, name, known) {
  const isNew = known.length > 0 && !known.includes(name) && !known.includes(name.split(/[.[]/)[0]);
  return isNew ? { ...chosen, new: true } : chosen;
}
