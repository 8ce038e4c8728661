// Undo and redo. Both are stacks of texts.

const MOST_TEXTS = 500;
const PAUSE_MILLISECONDS = 1000;

export class History {
  past = [];
  future = [];
  #burst = {};

  /** Call before `text` is replaced. Typing in one `box` without a pause is one change. */
  note(text, box) {
    const time = performance.now();
    const continues =
      box && box === this.#burst.box && time - this.#burst.time < PAUSE_MILLISECONDS;
    if (!continues) this.past = [...this.past.slice(-MOST_TEXTS), text];
    this.future = [];
    this.#burst = { box, time };
  }

  /** The text before or after this one, or the same if there is none. */
  travel(text, backwards) {
    const [from, to] = backwards ? [this.past, this.future] : [this.future, this.past];
    if (!from.length) return text;
    this.#burst = {};
    to.push(text);
    return from.pop();
  }
}
