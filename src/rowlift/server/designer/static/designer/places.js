// Follows a part of the document while edits rename, move and delete parts around it.
//
// A place is a function that gives the part's path as it is now, or null once the part is deleted.
// A control holds a place and not a path, so it still acts on its own part if it is used before the
// form has been drawn again.

const SHIFTING = ["insert", "remove", "rename", "move"];

export class Places {
  #edits = [];

  /** Call with the edits that have been made. */
  note(edits) {
    this.#edits.push(...edits.filter(({ op }) => SHIFTING.includes(op)));
  }

  follow(path) {
    const since = this.#edits.length;
    return () => this.#edits.slice(since).reduce(shifted, path);
  }
}

export function samePath(a, b) {
  return Boolean(a && b) && a.length === b.length && a.every((key, depth) => key === b[depth]);
}

export function isWithin(path, outer) {
  return samePath(path?.slice(0, outer.length), outer);
}

function shifted(path, { op, path: changed, text, index }) {
  const depth = changed.length - 1;
  if (!isWithin(path, changed.slice(0, depth)) || path.length === depth) return path;
  const [key, target] = [path[depth], changed[depth]];
  if (op === "insert") return key >= target ? path.with(depth, key + 1) : path;
  if (key === target && op === "remove") return null;
  if (op === "rename") return key === target ? path.with(depth, text) : path;
  if (typeof key !== "number") return path;
  if (key === target) return path.with(depth, index);
  const without = key > target ? key - 1 : key;
  return path.with(depth, op === "move" && without >= index ? without + 1 : without);
}
