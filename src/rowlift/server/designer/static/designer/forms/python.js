// The editor for inline code, with the lines that failed marked and explained.

import { fill, h } from "../../lib/dom.js";
import { codeEditor } from "../code/editor.js";
import { marksOf } from "../previewing.js";
import { bound } from "./controls.js";

const LABELS = { python: "Python code", sql: "SQL query" };

export function pythonInput(holder, key) {
  return codeInput(holder, key, "python");
}

export function codeInput(holder, key, language) {
  const { form, session } = holder;
  const editor = codeEditor({
    label: LABELS[language],
    language,
    value: (holder.pending(key)?.value ?? holder.get(key))?.text?.replace(/\n$/, "") ?? "",
    oninput: (code) => holder.set(key, { text: `${code.trimEnd()}\n` }, { typing: true }),
  });
  bound(holder, key, editor.area);
  const notes = h(".line-notes");
  form.watch(() => {
    const node = holder.get(key);
    if (node?.text === undefined) return;
    editor.startAt(node.line);
    if (session.view?.text !== session.text) return;
    const count = node.text.trimEnd().split("\n").length;
    const marks = [...marksOf(session)].filter(
      ([line]) => line >= node.line && line < node.line + count,
    );
    editor.mark(marks);
    fill(
      notes,
      marks.map(([line, { tone, message }]) => h(`p.${tone}`, h("b", `Line ${line} `), message)),
    );
  });
  return h("div", editor.element, notes);
}
