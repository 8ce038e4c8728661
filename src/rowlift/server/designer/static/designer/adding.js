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
  const value = chosen && (await stepFor(session, chosen));
  if (value) await insertStep(session, value);
}

/** A function for a field. It joins the selected step if that is one of fields, and has none for it. */
export async function addField(session, name) {
  await session.settled();
  if (!isEditable(session)) return;
  const path = ["steps", session.selected - 1, "fields"];
  const taken = at(session.tree, ...path)?.entries?.map(([key]) => key);
  const field = name === undefined ? await pickTarget(session) : { name };
  const chosen = field && (await pickFunction(session, "field"));
  if (!chosen) return;
  const rule = ruleFor(chosen, field);
  if (!taken || taken.includes(field.name))
    return insertStep(session, { typed: JSON.stringify({ fields: { [field.name]: rule } }) });
  await session.edit([{ op: "set", path: [...path, field.name], typed: JSON.stringify(rule) }]);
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

/** `place` is the step's, so that asking twice deletes no other. */
export async function removeStep(session, place) {
  const error = await session.edit(() => (place() ? [{ op: "remove", path: place() }] : []));
  if (!error) toast("Deleted the step. Undo brings it back.");
}

/** The lines of a schema step drafted from the sample as it is after that many steps, or null. */
export async function draftedStep(session, after) {
  const body = { ...session.request, after: Math.min(after, session.steps.length) };
  const { block, error } = await api("POST", "api/designer/draft", { body }).catch((error) => ({
    error,
  }));
  if (error) toast(error);
  return block ?? null;
}

function isEditable({ tree, syntaxError, interruption }) {
  if (interruption) toast(interruption);
  else if (syntaxError) toast({ message: "the YAML has an error", fix: "mend it first" });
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

async function stepFor(session, { use, value }) {
  const step = (content) => ({ typed: JSON.stringify(content) });
  if (use === "schema") {
    const block = session.sample && (await draftedStep(session, session.selected));
    return block ? { block } : step({ schema: { fields: {} } });
  }
  if (use === "aggregate") return step({ aggregate: { fields: { records: "count" } } });
  if (use === "expect") return step({ expect: [{ rows: { min: 1 } }] });
  if (use === "sql") return step({ sql: "select *\nfrom input\n" });
  if (use === "sort" || use === "join") {
    const name = (await pickField(session.fieldsBefore(session.selected + 1)))?.name;
    if (name === undefined) return null;
    return step({ [use]: use === "sort" ? { by: name } : { with: {}, on: name } });
  }
  if (use === "condition") {
    const field = await pickField(session.fieldsBefore(session.selected + 1));
    return field && step({ filter: { ...value, parameters: { field: field.name } } });
  }
  if (use === "field") {
    const field = await pickTarget(session);
    return field && step({ fields: { [field.name]: ruleFor(value, field) } });
  }
  return step({ [["filter", "destination"].includes(use) ? use : "transformer"]: value });
}

function pickTarget(session) {
  return pickField(session.fieldsBefore(session.selected + 1), { creates: true });
}

function ruleFor(chosen, { isNew }) {
  return isNew ? { ...chosen, new: true } : chosen;
}
