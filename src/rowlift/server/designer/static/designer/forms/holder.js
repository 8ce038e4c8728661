// A form's hold on one part of the document, which follows that part if it is renamed or moved.

import { at, typed } from "../tree.js";

/** Stands in a path for the name of the part that the rest of the path leads to. */
export const NAME = null;

/**
 * `shorthand` is the key that a lone scalar there stands for, as in `id: long`. A mapping that is
 * `optional` goes when its last key does. Make it while the form is being drawn.
 */
export class Holder {
  constructor(form, path, { shorthand, optional } = {}) {
    const { session } = form;
    Object.assign(this, { form, session, shorthand, optional, place: session.places.follow(path) });
  }

  /** Null once the part is deleted. */
  get path() {
    return this.place();
  }

  get node() {
    return this.path ? at(this.session.tree, ...this.path) : undefined;
  }

  get(key) {
    const { node } = this;
    return key === this.shorthand && node && !node.entries ? node : at(node, key);
  }

  /** What the key's box holds, if the document does not hold it. */
  pending(key) {
    return this.session.pending.at(this.#placeOf(key)());
  }

  /**
   * The key's box has a new value: `{text}` or `{typed}`, or null for none. `index` is where a new
   * key goes. `edits(path, node)` may give the edits, where more than the key must change.
   */
  set(key, value, { typing, held, original, index, edits } = {}) {
    this.session.enter({
      place: this.#placeOf(key),
      value,
      typing,
      held,
      original,
      restore: original !== undefined && (() => this.set(key, original, { index })),
      edits: (tree) =>
        edits ? edits(this.path, at(tree, ...this.path)) : this.#setting(tree, key, value, index),
    });
  }

  /** `edits(path, node)` is called in its turn, unless the part has been deleted by then. */
  edit(edits) {
    return this.session.edit(() => (this.path ? edits(this.path, this.node) : []));
  }

  remove() {
    return this.edit((path) => [{ op: "remove", path }]);
  }

  #placeOf(key) {
    return () => this.path && [...this.path, key];
  }

  #setting(tree, key, value, index) {
    const { path, shorthand } = this;
    const node = at(tree, ...path);
    const short = shorthand && (node?.text || node?.items);
    if (short && key === shorthand) return [{ op: value ? "set" : "unset", path, ...value }];
    if (!value) {
      const last = this.optional && node?.entries?.every(([name]) => name === key);
      return [{ op: "unset", path: [...path, key] }, ...(last ? [{ op: "unset", path }] : [])];
    }
    const expand = short
      ? [{ op: "set", path, typed: `{${shorthand}: ${node.inline ?? typed(node)}}` }]
      : [];
    const above =
      !node && path.length === 1 && path[0] !== "output" ? [aboveSteps(tree, path)] : [];
    return [...above, ...expand, { op: "set", path: [...path, key], ...value, index }];
  }
}

function aboveSteps(tree, path) {
  const index = tree?.entries?.findIndex(([name]) => name === "steps");
  return { op: "set", path, typed: "{}", index: Math.max(index ?? 0, 0) };
}
