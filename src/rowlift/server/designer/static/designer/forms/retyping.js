// Giving a schema's field another type.

import { at, textAt, typed } from "../tree.js";

/** These apply to several families of types, and mean something else in each. */
const BY_FAMILY = ["pattern", "min", "max", "above", "below"];

export function typeOf(node) {
  const implied = at(node, "fields") || at(node, "entity") ? "record" : "string";
  return node.text || textAt(node, "type") || implied;
}

/** The field's settings that the new type refuses or would misread, as text does a date's pattern. */
export function unfitSettings({ types }, node, type) {
  const [from, to] = [typeOf(node), type].map((name) => types.find((it) => it.name === name));
  const isUnfit = (key) =>
    to.settings.includes(key)
      ? BY_FAMILY.includes(key) && from && from.family !== to.family
      : types.some(({ settings }) => settings.includes(key));
  return to ? (node.entries?.map(([key]) => key).filter(isUnfit) ?? []) : [];
}

/** The edits. `spelling` has pairs of a key and a node, to be set unless the field has its own. */
export function retyping(catalog, path, node, type, spelling = []) {
  const unfit = unfitSettings(catalog, node, type);
  const added = spelling.filter(([key]) => !at(node, key) || unfit.includes(key));
  const set = (key, value, index) => ({ op: "set", path: [...path, key], typed: value, index });
  return [
    node.entries
      ? set("type", type, 0)
      : { op: "set", path, typed: added.length ? `{type: ${type}}` : type },
    ...unfit.map((key) => ({ op: "unset", path: [...path, key] })),
    ...added.map(([key, value]) => set(key, typed(value))),
  ];
}
