// The middle pane: the selected step as a form, or the whole file as YAML.

import { fill, h, refill } from "../lib/dom.js";
import { tabs } from "../lib/widgets.js";
import { codeEditor } from "./code/editor.js";
import { FIELD_NAMES } from "./forms/controls.js";
import { onlyAsYaml, selectedForm } from "./forms/step.js";
import { marksOf } from "./previewing.js";
import { INPUT, OUTPUT } from "./session.js";
import { at, stepAtLine, summaryOf } from "./tree.js";

const CONTROLS = "input:not([hidden]), select, textarea, button, summary";

export function inspector(session) {
  const [title, switcher] = [h("h2.grow.clip"), h("div")];
  const names = h("datalist", { id: FIELD_NAMES });
  const formPane = h(".form.stack");
  const yaml = codeEditor({
    label: "Pipeline YAML",
    language: "yaml",
    value: session.text,
    oninput: (text, area) => session.type(text, area),
  });
  const element = h(
    "section.inspector",
    { "aria-label": "Editor" },
    h("header.bar.row", title, switcher),
    formPane,
    yaml.element,
    names,
  );
  let asYaml = false,
    watchers = [],
    shown;
  const form = {
    session,
    opened: new Map(),
    rebuild,
    watch: (callback) => watchers.push(callback),
    showYaml: () => show(true, true),
  };

  function rebuild() {
    watchers = [];
    if (asYaml) return void fill(title, "The whole file");
    const { selected } = session;
    shown = selected;
    const step = session.steps[selected - 1];
    fill(
      title,
      selected === INPUT
        ? "Input"
        : selected === OUTPUT
          ? "Output"
          : `Step ${selected} · ${summaryOf(step)[0]}`,
    );
    const content = fill(
      h("div"),
      session.syntaxError ? onlyAsYaml(form, "The YAML has an error") : selectedForm(form),
    );
    content.querySelectorAll(CONTROLS).forEach((control, index) => (control.dataset.key ??= index));
    refill(formPane, [...content.childNodes]);
    follow();
  }

  function follow() {
    for (const callback of watchers) callback();
    if (asYaml) yaml.mark([...marksOf(session)]);
    const known = session.fieldsBefore(session.selected);
    if (known.join("\n") !== [...names.options].map((it) => it.value).join("\n")) {
      fill(
        names,
        known.map((value) => h("option", { value })),
      );
    }
  }

  function show(wanted, focus = false) {
    asYaml = wanted;
    [formPane.hidden, yaml.element.hidden] = [asYaml, !asYaml];
    element.classList.toggle("as-yaml", asYaml);
    refill(
      switcher,
      tabs(
        "View",
        [
          [false, "Form"],
          [true, "YAML"],
        ],
        asYaml,
        (it) => session.settled().then(() => show(it)),
      ),
    );
    yaml.setValue(session.text);
    rebuild();
    follow();
    if (asYaml) yaml.goTo(session.error?.line || lineOfSelected());
    if (focus) enter();
  }

  function lineOfSelected() {
    const { tree, selected, steps } = session;
    return (steps[selected - 1] ?? at(tree, selected === OUTPUT ? "output" : "input"))?.line || 1;
  }

  function enter(last = false) {
    const card = (last && [...formPane.querySelectorAll(":scope > .rule")].at(-1)) || formPane;
    const wanted =
      card.querySelector('textarea, [aria-required="true"]') ?? card.querySelector(CONTROLS);
    (asYaml ? yaml.area : wanted)?.focus();
  }

  /** The preview follows the caret. */
  function selectAtCaret() {
    const line = yaml.area.value.slice(0, yaml.area.selectionStart).split("\n").length;
    const number = stepAtLine(session.tree, line);
    if (number && number !== session.selected && !session.syntaxError) session.select(number);
  }

  yaml.area.addEventListener(
    "keyup",
    ({ key }) => /^(Arrow|Page|Home|End)/.test(key) && selectAtCaret(),
  );
  yaml.area.addEventListener("click", selectAtCaret);
  session.on("text", () => asYaml && yaml.setValue(session.text));
  session.on("outline", (change) =>
    change.rebuild || shown !== session.selected ? rebuild() : follow(),
  );
  session.on("sample", rebuild);
  session.on("preview", follow);
  session.on("added", () => enter(true));
  session.on("enter", () => enter());
  session.on("select", async () => {
    if (asYaml) return document.activeElement === yaml.area || yaml.goTo(lineOfSelected());
    await session.settled();
    formPane.scrollTop = 0;
    return rebuild();
  });
  session.on("line", ({ line }) => {
    show(true, true);
    yaml.goTo(line);
  });
  show(false);
  return { element, toggle: () => session.settled().then(() => show(!asYaml, true)) };
}
