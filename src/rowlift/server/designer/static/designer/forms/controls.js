// Controls that are bound to one key of a Holder. Each shows its pending value, if it has one.
//
// A form has the `session`, and `watch(callback)` for what must follow it without a rebuild.

import { h } from "../../lib/dom.js";
import { field, select } from "../../lib/widgets.js";
import { isTrue, typed } from "../tree.js";
import { NAME } from "./holder.js";

export const FIELD_NAMES = "field-names";

const NAMING = ["by", "per", "on", "key", "field", "unique", "nulls"];
const EMPTY_TEXT = { text: "" };

/** Marks the control for as long as its value cannot be written. */
export function bound(holder, key, control) {
  holder.form.watch(() => {
    control.setAttribute("aria-invalid", Boolean(holder.pending(key)?.error));
  });
  return control;
}

/** Keeps the element's label, `label(name)`, in step with the name of the holder's part. */
export function labelled(holder, element, label) {
  holder.form.watch(() => {
    if (!holder.path) return;
    element.setAttribute("aria-label", label(holder.path.at(-1)));
    if (element.title) element.title = label(holder.path.at(-1));
  });
  return element;
}

/** `exact` is for text. Otherwise numbers, booleans, `[lists]` and `{maps}` are read as such. */
export function textInput(holder, key, { exact = true, index, ...attributes } = {}) {
  const [node, pending] = [holder.get(key), holder.pending(key)];
  // One line cannot show a line break or a tab, so such a text is edited in quotes.
  exact &&= !node || (node.text !== undefined && !/[\n\r\t]/.test(node.text));
  if (pending?.value) exact = "text" in pending.value;
  const way = exact ? "text" : "typed";
  const written = exact ? node?.text : typed(node);
  let original;
  const onfocus = () => {
    const [node, pending] = [holder.get(key), holder.pending(key)];
    original = pending ? pending.original : node ? { typed: typed(node) } : null;
  };
  const oninput = ({ target: { value } }) =>
    holder.set(key, value ? { [way]: value } : null, { typing: true, original, index });
  const input = h("input", {
    type: "text",
    spellcheck: "false",
    autocapitalize: "off",
    autocomplete: "off",
    ...attributes,
    value: (pending ? pending.value?.[way] : written) ?? "",
    onfocus,
    oninput,
  });
  return bound(holder, key, input);
}

/** A key's name. It changes when the control is left, since each name on the way would be an error. */
export function nameInput(holder) {
  const { session } = holder;
  const oninput = ({ target: { value: text } }) => {
    const edits = (path) => [{ op: "rename", path, text }];
    holder.set(NAME, { text }, { typing: true, held: true, edits });
  };
  const input = h("input.name.grow", {
    type: "text",
    value: holder.pending(NAME)?.value.text ?? holder.path.at(-1),
    list: FIELD_NAMES,
    spellcheck: "false",
    autocapitalize: "off",
    "aria-label": "Field name",
    oninput,
    onkeydown: ({ key }) => key === "Enter" && session.release(),
    // A rebuild also takes the focus from it, and then gives it to the control that replaces it.
    onblur: () => queueMicrotask(() => input.isConnected && session.release()),
  });
  return bound(holder, NAME, input);
}

/**
 * The option with an empty value removes the key. `implied` is shown if the key is absent, and
 * `edits(path, node, value)` may give the edits.
 */
export function choiceInput(holder, key, options, { index, implied, edits, ...attributes } = {}) {
  const [node, pending] = [holder.get(key), holder.pending(key)];
  const written = node?.text === "" && options.includes("null") ? "null" : node?.text;
  const shown = (pending ? pending.value?.typed : written) ?? implied ?? "";
  const onchange = ({ target: { value } }) =>
    holder.set(key, value ? { typed: value } : null, {
      index,
      edits: edits && ((path, node) => edits(path, node, value)),
    });
  return bound(holder, key, select(options, shown, { ...attributes, onchange }));
}

/** `on` is what the key holds when the box is ticked. */
export function checkbox(holder, key, { on = "true", ...attributes } = {}) {
  const [node, pending] = [holder.get(key), holder.pending(key)];
  const written = on === "true" ? isTrue(node) : node?.text === on;
  const input = h("input", {
    ...attributes,
    type: "checkbox",
    checked: pending ? Boolean(pending.value) : written,
    onchange: ({ target }) => holder.set(key, target.checked ? { typed: on } : null),
  });
  return bound(holder, key, input);
}

/** An empty box means that the key is not set, so empty text takes a button beside the box. */
function withEmptyText(holder, key, input) {
  const { placeholder } = input;
  const isEmptyText = () => {
    const pending = holder.pending(key);
    return pending ? pending.value === EMPTY_TEXT : holder.get(key)?.typed === '""';
  };
  const onclick = () => holder.set(key, isEmptyText() ? null : EMPTY_TEXT);
  const label = { title: "Empty text", "aria-label": "Empty text" };
  const button = h("button.empty-text.mono", { type: "button", ...label, onclick }, '""');
  holder.form.watch(() => {
    button.hidden = Boolean(input.value);
    button.setAttribute("aria-pressed", isEmptyText());
    input.placeholder = isEmptyText() ? "Empty text" : placeholder;
  });
  return h(".row.tight.with-button", input, button);
}

/** The control for a parameter as the catalogue describes it. */
export function parameterInput(
  holder,
  { name, kind, options, required, fallback, label, description },
) {
  const placeholder =
    fallback ??
    (/^a map/.test(label)
      ? "{name: value}"
      : /^a list/.test(label)
        ? "[a, b]"
        : required && label !== "text"
          ? label
          : "");
  const unset = ["", fallback ? `${fallback} (default)` : required ? "Choose…" : "Not set"];
  const control =
    kind === "choice"
      ? choiceInput(holder, name, [unset, ...options], { "aria-required": required })
      : textInput(holder, name, {
          exact: kind !== "typed",
          placeholder,
          "aria-required": required,
          list: kind === "field" ? FIELD_NAMES : null,
        });
  return field(
    [name, required && h("span.required", " required")],
    label === "text" ? withEmptyText(holder, name, control) : control,
    description && withCode(description),
  );
}

/** A labelled box for a key that holds a field's name, a list, a number or a length of time. */
export function settingInput(holder, key, placeholder, hint) {
  const list = NAMING.includes(key) || placeholder === "A field" ? FIELD_NAMES : null;
  const more = { exact: false, placeholder, list };
  return field(key, textInput(holder, key, more), hint && withCode(hint));
}

/** The catalogue's prose, in which backticks mark code. */
export function withCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
}

/** A part that folds away. `path` names it, so that it stays as it was from one rebuild to the next. */
export function folded(form, path, summary, content, open = false) {
  const fold = form.fold(path);
  return h(
    "details",
    { open: fold.open ?? open, ontoggle: ({ target }) => (fold.open = target.open) },
    h("summary", summary),
    h(".stack", content),
  );
}
