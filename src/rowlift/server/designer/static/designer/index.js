// The designer: steps on the left, the selected one in the middle, and its effect on the right.

import { api } from "../lib/api.js";
import { fill, h, stylesheet } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { dialog, iconButton, toast } from "../lib/widgets.js";
import { addStep } from "./adding.js";
import { followDisk, openAnother, save } from "./dialogs/files.js";
import { showRun } from "./dialogs/run.js";
import { upload } from "./dialogs/samples.js";
import { inspector } from "./inspector.js";
import { previewPanel } from "./preview/panel.js";
import { keepPreviewing } from "./previewing.js";
import { rememberSample } from "./sampling.js";
import { servingStatus } from "./serving.js";
import { Session } from "./session.js";
import { stepList } from "./steps.js";

const SHEETS = ["layout", "forms", "code", "records", "dialogs", "runs", "narrow"];
const COMMAND = navigator.platform.startsWith("Mac") ? "metaKey" : "ctrlKey";
const KEYS = [
  ["Ctrl+K", "Add a step"],
  ["Ctrl+S", "Save"],
  ["Ctrl+O", "Open or start a pipeline"],
  ["Ctrl+E", "Switch between the form and the YAML"],
  ["Ctrl+Z, Ctrl+Shift+Z", "Undo, redo"],
  ["Ctrl+Enter", "Run the preview again"],
  ["Ctrl+Shift+Enter", "Run on the whole file"],
  ["F6", "Go to the next pane"],
  ["↑ ↓", "Select a step"],
  ["Alt+↑ ↓", "Move it"],
  ["Enter, Delete", "Edit it, delete it"],
  ["Arrows", "Inspect a cell of the grid"],
  ["Enter", "Add a function for its field"],
  ["Esc, then Tab", "Leave a code editor"],
];

/** It outlives the page, so a visit to another loses no work. */
let session;

export async function mount(element, project) {
  const sheets = SHEETS.map((name) => stylesheet(new URL(`styles/${name}.css`, import.meta.url)));
  session ??= await begin(project);
  await Promise.all(sheets);
  const lifetime = new AbortController();
  const signal = (session.mounted = lifetime.signal);
  const refresh = keepPreviewing(session);
  const editor = inspector(session);
  const panes = [stepList(session), editor.element, previewPanel(session, refresh)];
  const actions = {
    k: () => addStep(session),
    s: () => save(session),
    o: () => openAnother(session),
    e: editor.toggle,
    z: (shift) => session.travel(!shift),
    y: () => session.travel(false),
    enter: (shift) => (shift ? showRun(session) : refresh()),
  };
  const act = (key, shift = false) => actions[key](shift).catch(toast);
  const served = servingStatus(session);
  fill(element, toolbar(act, served.badge), h(".panes", panes), served.notice);

  addEventListener(
    "keydown",
    (event) => {
      const key = event.key?.toLowerCase();
      if (document.querySelector("dialog[open]") || !element.checkVisibility()) return;
      if (key === "f6") nextPane(panes, event.shiftKey ? -1 : 1);
      else if (event[COMMAND] && !event.altKey && Object.hasOwn(actions, key))
        act(key, event.shiftKey);
      else return;
      event.preventDefault();
    },
    { signal },
  );
  addEventListener("focus", () => followDisk(session).catch(() => {}), { signal });
  acceptFiles(element);
  refresh();
  return () => lifetime.abort();
}

async function begin(project) {
  const begun = new Session(project, await api("GET", "api/designer/catalog"));
  await begun
    .open(sessionStorage.getItem(rememberedAs(project)) ?? project.pipeline)
    .catch((error) => {
      toast(error);
      return begun.open(project.untitled);
    });
  rememberSample(begun);
  addEventListener("beforeunload", (event) => begun.unsaved && event.preventDefault());
  addEventListener("signedin", () => begun.resume());
  return begun;
}

/** A `rowlift design` of another file may come to have the same address, and must open that file. */
function rememberedAs({ name, serving, pipeline }) {
  return JSON.stringify(["pipeline", name, serving || pipeline]);
}

function toolbar(act, served) {
  const [path, state] = [h("b.clip"), h("span.badge", { role: "status" })];
  const undo = iconButton("undo", "Undo", () => act("z"), { "data-repeats": true });
  const redo = iconButton("redo", "Redo", () => act("y"), { "data-repeats": true });
  const update = () => {
    path.textContent = session.path;
    sessionStorage.setItem(rememberedAs(session.project), session.path);
    state.textContent = session.unsaved
      ? "Unsaved changes"
      : session.revision
        ? "Saved"
        : "New file";
    state.classList.toggle("warn", session.unsaved);
    undo.disabled = !session.history.past.length && !session.pending.all.length;
    redo.disabled = !session.history.future.length;
  };
  session.on("text pending file", update);
  update();
  return h(
    ".toolbar.row",
    h(
      "button.chooser",
      { title: "Open or start a pipeline (Ctrl+O)", onclick: () => act("o") },
      icon("file"),
      path,
      icon("more"),
    ),
    state,
    served,
    h(
      ".row.grow.commands",
      undo,
      redo,
      iconButton("keys", "Keyboard shortcuts", showKeys, { class: "keys" }),
      h(
        "button",
        { onclick: () => act("enter", true) },
        icon("run"),
        h("span", "Run", h("span.long", " on the whole file")),
      ),
      h("button.primary", { title: "Ctrl+S", onclick: () => act("s") }, "Save"),
    ),
  );
}

function showKeys() {
  const rows = KEYS.map(([keys, what]) => h("tr", h("td", what), h("td", h("kbd", keys))));
  return dialog("Keyboard shortcuts", () => [
    h("table.table", h("tbody", rows)),
    h("p.hint", "On a Mac, ⌘ stands for Ctrl."),
  ]);
}

function nextPane(panes, step) {
  const next = panes.at(
    (panes.findIndex((pane) => pane.contains(document.activeElement)) + step) % panes.length,
  );
  if (next.matches(".inspector")) session.emit("enter");
  else (next.querySelector("ol, .grid") ?? next.querySelector("button"))?.focus();
}

function acceptFiles(element) {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  element.addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault());
  element.addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    upload(session, event.dataTransfer.files[0]);
  });
}
