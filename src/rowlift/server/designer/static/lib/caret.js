// Where the caret belongs after a box's text has been replaced, as by undo.

/** The end of the part that changed. Where repeated characters allow several, the one at `caret`. */
export function caretAfter(old, text, caret) {
  const shorter = Math.min(old.length, text.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === text[head]) head++;
  while (tail < shorter && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  const least = Math.min(tail, shorter - head);
  const behind = old.length - caret;
  return text.length - (least <= behind && behind <= tail ? behind : least);
}
