// A function in any of its three forms: a catalogue entry, inline code, or a name in a module.

import { fill, h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { field } from "../../lib/widgets.js";
import { pickFunction, USES } from "../dialogs/catalogue.js";
import { at, functionLabel } from "../tree.js";
import { folded, parameterInput, settingInput, textInput } from "./controls.js";
import { entryForm, freeParameters, versionsOf } from "./entry.js";
import { Holder } from "./holder.js";
import { pythonInput } from "./python.js";

const FUNCTION_KEYS = ["type", "version", "parameters", "code", "function"];

/** `role` is a key of USES. `before` and `after` stand beside the button that changes the function. */
export function functionForm(form, path, role, { before, after } = {}) {
  const holder = new Holder(form, path);
  const label = functionLabel(holder.node) || "Choose a function";
  const change = h(
    "button.chooser",
    { title: "Change the function", onclick: () => chooseFunction(holder, role) },
    h("span.clip", label),
    icon("more"),
  );
  const named = field(
    "function",
    textInput(holder, "function", { placeholder: "module:name" }),
    "Found beside the pipeline, among the plugins, or installed.",
  );
  return [
    h(".row", before, change, after),
    holder.get("code") && pythonInput(holder, "code"),
    holder.get("function") && named,
    holder.get("type")
      ? entryForm(form, path, USES[role])
      : (holder.get("function") || holder.get("parameters")) && freeParameters(holder),
    role !== "condition" && !holder.get("type") && stateForm(holder),
    callsForm(holder, role),
  ];
}

function stateForm(holder) {
  const about = "A name or a list. The function takes a dict `state` after `row`, one for each key.";
  return folded(
    holder.form,
    [...holder.path, "state"],
    "State for each key",
    [
      settingInput(holder, "key", "No state", about),
      settingInput(holder, "ttl", "Never", "Forget a key that is idle this long, such as `1h`."),
    ],
    Boolean(holder.get("key") || holder.get("ttl")),
  );
}

/** The settings of a function that waits on a service or a model. Most built-ins never do. */
function callsForm(holder, role) {
  const { catalog } = holder.session;
  const given = catalog.calls.some(({ name }) => holder.get(name));
  const entry = versionsOf(catalog, holder.get("type")?.text, USES[role]).at(-1);
  if (!given && entry && !entry.waits) return null;
  return folded(
    holder.form,
    [...holder.path, "calls"],
    "Calls to a service or a model",
    catalog.calls.map((it) => parameterInput(holder, it)),
    given,
  );
}

/** Keys beside the function's own, such as `when`, stay. */
export async function chooseFunction(holder, role, index) {
  const chosen = await pickFunction(holder.session, role);
  if (!chosen) return;
  const [[key, text]] = Object.entries(chosen);
  await holder.edit((path, node) => {
    if (!node?.entries) return [{ op: "set", path, typed: JSON.stringify(chosen), index }];
    if (key === "type" ? at(node, key)?.text === text : at(node, key)) return [];
    // A catalogue entry takes no state.
    const own = [...FUNCTION_KEYS, ...(key === "type" ? ["key", "ttl"] : [])];
    const stale = own.filter((it) => it !== key && at(node, it));
    return [
      { op: "set", path: [...path, key], text, index: 0 },
      ...stale.map((it) => ({ op: "unset", path: [...path, it] })),
    ];
  });
}

/** A badge that says whether the selected step's function, or that of a field's `holder`, is lifted, and a line on why not. */
export function liftingOf(form, holder = null) {
  const { session } = form;
  const [badge, why] = [h("span.badge", { hidden: true }), h("p.hint", { hidden: true })];
  form.watch(() => {
    const step = session.view?.steps[session.selected]?.name;
    const found = session.lifting?.functions.find(
      (it) => it.step === step && (!holder || it.field === holder.path?.at(-1)),
    );
    badge.hidden = !found || Boolean(session.error);
    why.hidden = badge.hidden || found.lifted || Boolean(found.line);
    if (!found) return;
    const share = found.fallback
      ? `, but ${Math.ceil(found.fallback * 100)}% of rows need Python`
      : "";
    badge.className = `badge ${found.lifted ? "good" : "warn"}${session.lifting.text === session.text ? "" : " stale"}`;
    badge.textContent = found.lifted ? "lifted" : "not lifted";
    badge.title = found.lifted
      ? `Runs on whole columns${share}`
      : `Runs in Python: ${found.reason}`;
    fill(why, `Not lifted: ${found.reason}`);
  });
  return { badge, why };
}
