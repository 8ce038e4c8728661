// Highlighted text, as nodes.

import { h } from "./dom.js";
import { LANGUAGES } from "./highlight.js";

const LONGEST_COLOURED = 200_000;

export function coloured(text, language) {
  if (text.length > LONGEST_COLOURED) return [text];
  return LANGUAGES[language](text).map(([kind, part]) =>
    kind ? h(`span.${kind}`, part) : part || null,
  );
}
