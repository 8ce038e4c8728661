// A code editor: a transparent text area over a highlighted copy of its text.

import { fill, h } from "../../lib/dom.js";
import { caretAfter } from "../../lib/caret.js";
import { coloured } from "../../lib/colour.js";
import { indenting } from "./indenting.js";

const UNITS = { python: 4, sql: 2, yaml: 2 };

export function codeEditor({ label, language, value, oninput }) {
  const gutter = h("pre.gutter", { "aria-hidden": true });
  const copy = h("pre.copy", { "aria-hidden": true });
  const bands = h(".bands");
  const area = h("textarea", {
    value,
    wrap: "off",
    spellcheck: "false",
    autocapitalize: "off",
    autocomplete: "off",
    "aria-label": label,
    "aria-description": "Tab indents. To leave, press Escape and then Tab.",
  });
  const scroller = h(".scroller", gutter, h(".sheet", bands, copy, area));
  // Tab indents only once the editor is being used, so tabbing through a form passes it by.
  let engaged = false;
  let firstLine = 1;
  const engage = (on) => element.classList.toggle("engaged", (engaged = on));

  function paint() {
    fill(copy, coloured(area.value, language), "\n");
    number();
  }

  function number() {
    gutter.textContent = area.value
      .split("\n")
      .map((_, index) => firstLine + index)
      .join("\n");
  }

  area.addEventListener("input", () => {
    paint();
    area.scrollTo(0, 0);
    oninput(area.value);
  });
  area.addEventListener("pointerdown", () => engage(true));
  area.addEventListener("blur", () => engage(false));
  area.addEventListener("keydown", (event) => {
    if (
      event.ctrlKey ||
      event.metaKey ||
      event.altKey ||
      event.isComposing ||
      event.key === "Shift"
    )
      return;
    if (event.key !== "Tab") engage(event.key !== "Escape");
    const change = engaged && indenting(event, area, UNITS[language]);
    if (!change) return;
    event.preventDefault();
    area.setRangeText(change.text, change.start, change.end, change.select ? "select" : "end");
    area.dispatchEvent(new Event("input"));
    revealCaret();
  });

  function revealCaret() {
    reveal(area.value.slice(0, area.selectionEnd).split("\n").length, "nearest");
  }

  function reveal(line, block) {
    const spot = h(".band", { style: { "--row": line - 1 } });
    bands.append(spot);
    spot.scrollIntoView({ block, inline: "start" });
    spot.remove();
  }

  const element = h(
    ".editor.code",
    scroller,
    h("span.escape.hint", h("kbd", "Esc"), " then ", h("kbd", "Tab"), " to leave"),
  );
  paint();
  return {
    element,
    area,
    setValue(text) {
      if (text === area.value) return;
      const caret = caretAfter(area.value, text, area.selectionEnd);
      area.value = text;
      area.setSelectionRange(caret, caret);
      paint();
      revealCaret();
    },
    /** Lines are numbered as in the file, since errors are. */
    startAt(line) {
      firstLine = line;
      number();
    },
    /** `marks` are pairs of a line and its tone. */
    mark(marks) {
      fill(
        bands,
        marks.map(([line, { tone }]) =>
          h(`.band.${tone}`, { "data-line": line, style: { "--row": line - firstLine } }),
        ),
      );
    },
    goTo(line) {
      const position = area.value
        .split("\n", line - 1)
        .reduce((sum, text) => sum + text.length + 1, 0);
      area.setSelectionRange(position, position);
      reveal(line, "center");
    },
  };
}
