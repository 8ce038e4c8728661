// Controls that are bound to one key of the document.
//
// A form has the `session`, and `watch(callback)` for what must follow the preview without a rebuild.

import { h } from "../../lib/dom.js";
import { field, select } from "../../lib/widgets.js";
import { at, isTrue, typed } from "../tree.js";

export const FIELD_NAMES = "field-names";

/**
 * The keys of one mapping. `shorthand` is the key that a lone scalar there stands for, as in
 * `id: long`. A mapping that is `optional` goes when its last key does.
 */
export class Holder {
  constructor(form, path, { shorthand, optional } = {}) {
    Object.assign(this, { form, session: form.session, path, shorthand, optional });
  }

  get(key, tree = this.session.tree) {
    const node = at(tree, ...this.path);
    return key === this.shorthand && node && !node.entries ? node : at(node, key);
  }

  /** `value` is `{text}` or `{typed}`, or null to remove the key. Resolves to the error, if any. */
  set(key, value, { typing, index } = {}) {
    return this.session.edit((tree) => this.#edits(at(tree, ...this.path), key, value, index), {
      typing,
    });
  }

  #edits(node, key, value, index) {
    const { path, shorthand } = this;
    const short = shorthand && (node?.text || node?.items);
    if (short && key === shorthand)
      return [value ? { op: "set", path, ...value } : { op: "remove", path }];
    if (!value) {
      const last = this.optional && node?.entries?.every(([name]) => name === key);
      return [{ op: "remove", path: last ? path : [...path, key] }];
    }
    const expand = short
      ? [{ op: "set", path, typed: `{${shorthand}: ${node.inline ?? typed(node)}}` }]
      : [];
    const above = !node && path.length === 1 && path[0] !== "output" ? [this.#aboveSteps()] : [];
    return [...above, ...expand, { op: "set", path: [...path, key], ...value, index }];
  }

  #aboveSteps() {
    const index = this.session.tree?.entries?.findIndex(([name]) => name === "steps");
    return { op: "set", path: this.path, typed: "{}", index: Math.max(index ?? 0, 0) };
  }
}

/** `exact` is for text. Otherwise numbers, booleans, `[lists]` and `{maps}` are read as such. */
export function textInput(holder, key, { exact = true, index, ...attributes } = {}) {
  const node = holder.get(key);
  // One line cannot show a line break or a tab, so such a text is edited in quotes.
  exact &&= !node || (node.text !== undefined && !/[\n\r\t]/.test(node.text));
  const value = exact ? (node?.text ?? "") : typed(node);
  const input = h("input", {
    type: "text",
    spellcheck: "false",
    autocomplete: "off",
    ...attributes,
    value,
  });
  input.addEventListener("input", async () => {
    const given = input.value ? { [exact ? "text" : "typed"]: input.value } : null;
    const error = await holder.set(key, given, { typing: input, index });
    input.ariaInvalid = Boolean(error);
    input.title = error?.message ?? "";
  });
  return input;
}

/** The first of `options` with an empty value removes the key. */
export function choiceInput(holder, key, options, { index, ...attributes } = {}) {
  const onchange = ({ target }) =>
    holder.set(key, target.value ? { typed: target.value } : null, { index });
  return select(options, holder.get(key)?.text ?? "", { ...attributes, onchange });
}

/** `on` is what the key holds when the box is ticked. */
export function checkbox(holder, key, { on = "true", ...attributes } = {}) {
  const node = holder.get(key);
  return h("input", {
    ...attributes,
    type: "checkbox",
    checked: on === "true" ? isTrue(node) : node?.text === on,
    onchange: ({ target }) => holder.set(key, target.checked ? { typed: on } : null),
  });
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
    control,
    description && withCode(description),
  );
}

/** The catalogue's prose, in which backticks mark code. */
export function withCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
}

/** A part that folds away, and remembers that from one rebuild to the next. */
export function folded(form, key, summary, content, open = false) {
  const id = JSON.stringify(key);
  const ontoggle = ({ target }) => form.opened.set(id, target.open);
  return h(
    "details",
    { open: form.opened.get(id) ?? open, ontoggle },
    h("summary", summary),
    h(".stack", content),
  );
}
