// The middle pane: the selected step as a form, or the whole file as YAML.

import { betweenClicks, fill, h, refill } from "../lib/dom.js";
import { empty, tabs } from "../lib/widgets.js";
import { codeEditor } from "./code/editor.js";
import { FIELD_NAMES } from "./forms/controls.js";
import { onlyAsYaml, selectedForm } from "./forms/step.js";
import { samePath } from "./places.js";
import { marksOf } from "./previewing.js";
import { INPUT, OUTPUT } from "./session.js";
import { at, stepAtLine, summaryOf } from "./tree.js";
import { unwrittenNotices } from "./unwritten.js";

const CONTROLS = "input:not([hidden]), select, textarea, button, summary";

export function inspector(session) {
  const [title, switcher] = [h("h2.grow.clip"), h("div")];
  const names = h("datalist", { id: FIELD_NAMES });
  const formPane = h(".form.stack");
  const yaml = codeEditor({
    label: "Pipeline YAML",
    language: "yaml",
    value: session.text,
    oninput: (text) => session.type(text),
  });
  const unwritten = unwrittenNotices(session, {
    isShown: (entry) => !asYaml && !entry.detached && stepOf(entry) === session.selected,
    reveal,
  });
  const element = h(
    "section.inspector",
    { "aria-label": "Editor" },
    h("header.bar.row", title, switcher),
    formPane,
    yaml.element,
    unwritten.element,
    names,
  );
  let asYaml = false,
    watchers = [],
    shown;
  const folds = [];
  const rebuild = betweenClicks(formPane, draw);
  // A note that appears during a click would move the button from under the pointer.
  const update = betweenClicks(formPane, follow);
  const form = {
    session,
    rebuild,
    fold,
    watch: (callback) => watchers.push(callback),
    showYaml: () => show(true, true),
  };

  /** The record of whether the part at this path is unfolded. */
  function fold(path) {
    if (!folds.some((it) => samePath(it.place(), path)))
      folds.push({ place: session.places.follow(path) });
    return folds.find((it) => samePath(it.place(), path));
  }

  /** The form must be drawn again when this changes. */
  function subject() {
    return session.isOutlined && session.selected;
  }

  function content() {
    if (!session.isOutlined) return empty("The form returns when the server answers");
    return session.syntaxError ? onlyAsYaml(form, "The YAML has an error") : selectedForm(form);
  }

  function draw() {
    watchers = [];
    shown = subject();
    if (asYaml) {
      fill(title, "The whole file");
      return follow();
    }
    const { selected } = session;
    const step = session.steps[selected - 1];
    fill(
      title,
      selected === INPUT
        ? "Input"
        : selected === OUTPUT
          ? "Output"
          : `Step ${selected} · ${summaryOf(step)[0]}`,
    );
    const drawn = fill(h("div"), content());
    drawn.querySelectorAll(CONTROLS).forEach((control, index) => (control.dataset.key ??= index));
    // A control that a watcher shows must be showing by the time that it gets the focus.
    for (const callback of watchers) callback();
    refill(formPane, [...drawn.childNodes]);
    follow();
  }

  function follow() {
    for (const callback of watchers) callback();
    unwritten.update();
    if (asYaml) yaml.mark([...marksOf(session)]);
    const known = session.fieldsBefore(session.selected);
    if (known.join("\n") !== [...names.options].map((it) => it.value).join("\n")) {
      fill(
        names,
        known.map((value) => h("option", { value })),
      );
    }
  }

  /** The YAML view is to have all that the form can write. */
  async function switchTo(wanted, focus) {
    session.release();
    await session.settled();
    show(wanted ?? !asYaml, focus);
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
        (it) => switchTo(it, false),
      ),
    );
    yaml.setValue(session.text);
    draw();
    if (asYaml) yaml.goTo(session.error?.line || lineOfSelected());
    if (focus) enter();
  }

  function reveal(entry) {
    session.select(stepOf(entry));
    show(false);
    formPane.querySelector('[aria-invalid="true"]')?.focus();
  }

  function lineOfSelected() {
    const { tree, selected, steps } = session;
    return (steps[selected - 1] ?? at(tree, selected === OUTPUT ? "output" : "input"))?.line || 1;
  }

  function enter(last = false) {
    const card = (last && [...formPane.querySelectorAll(":scope > .rule")].at(-1)) || formPane;
    const wanted =
      card.querySelector('textarea, [aria-required="true"]') ||
      (card !== formPane && card.querySelector("input")) ||
      card.querySelector(CONTROLS);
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
  session.on("outline", (change) => (change.rebuild || shown !== subject() ? rebuild() : update()));
  session.on("sample", rebuild);
  session.on("preview pending", update);
  session.on("added", () => enter(true));
  session.on("enter", () => enter());
  session.on("select", async () => {
    if (asYaml) return document.activeElement === yaml.area || yaml.goTo(lineOfSelected());
    session.release();
    await session.settled();
    formPane.scrollTop = 0;
    return rebuild();
  });
  session.on("line", ({ line }) => {
    show(true, true);
    yaml.goTo(line);
  });
  show(false);
  return { element, toggle: () => switchTo(null, true) };
}

function stepOf(entry) {
  const [section, index] = entry.place();
  return section === "steps" ? index + 1 : section === "output" ? OUTPUT : INPUT;
}
