// What the forms' boxes hold that the pipeline's text does not.
//
// Each entry is the latest value of one box. It leaves only when the text has it, when its part is
// deleted, or when the user discards it. An entry has:
//
//   place        where the value belongs (see places.js)
//   value        `{text}` or `{typed}`, or null for "not set"
//   edits(tree)  the edits that write it
//   typing       true if its box must not be drawn again once it is written
//   held         true until its box is left, for a value that is useless while half typed
//   original     the value that the box had before this typing, if parts of the typing may be written
//   restore()    writes that again
//   error        why it cannot be written

import { samePath } from "./places.js";

const DETACHED = {
  message: "the text was changed before this could be written",
  fix: "copy it to where it belongs, then discard it here",
};

export class Pending {
  #entries = [];

  /** Oldest first. */
  get all() {
    return this.#entries.filter((entry) => entry.place());
  }

  /** The entry that the box at this path is to show. */
  at(path) {
    return this.#entries.find((entry) => !entry.detached && samePath(entry.place(), path));
  }

  put(entry) {
    this.delete(this.at(entry.place()));
    this.#entries.push(entry);
  }

  delete(entry) {
    this.#entries = this.all.filter((it) => it !== entry);
  }

  /** After a change by hand its path may lead to another part, so no box may show or write it. */
  detach(entry) {
    const path = entry.place();
    const error = entry.error ?? DETACHED;
    Object.assign(entry, { place: () => path, detached: true, held: false, restore: null, error });
  }
}

/** A few words that name the entry's box. */
export function labelOf(entry) {
  const path = entry.place();
  const [section, ...rest] = path.filter((key) => !["parameters", "fields", null].includes(key));
  const start = section === "steps" ? `step ${rest.shift() + 1}` : section;
  const keys = rest.map((key) => (typeof key === "number" ? key + 1 : key));
  return [start, ...keys, ...(path.at(-1) === null ? ["its name"] : [])].join(" › ");
}
