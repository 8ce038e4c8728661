// Opening and saving the pipeline's file.

import { ApiError, api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { confirmed, dialog, field, toast } from "../../lib/widgets.js";
import { askWhichToKeep } from "./conflict.js";
import { pick } from "./picker.js";

/** The last save, which the next one waits for so that it starts from that one's revision. */
let saving = Promise.resolve();
/** The texts of saves that got no answer. One of them may be on disk. */
let unanswered = [];

export async function openAnother(session) {
  const { pipelines } = await api("GET", "api/designer/files");
  const chosen = await pick(
    "Open a pipeline",
    pipelines.map((label) => ({ label })),
    {
      placeholder: "Search, or name a new pipeline",
      invent: (name) => ({ label: pathFor(session, name), tag: "new" }),
      nothing: "There are none yet. Type a name to start one.",
    },
  );
  if (!chosen || chosen.label === session.path) return;
  const text = `${session.path} has changes that are not saved.`;
  if (session.unsaved && !(await confirmed("Discard the changes?", text, "Discard"))) return;
  await session.open(chosen.label);
  // Recent messages and rejects, which have a recipe, belong to the pipeline that was open.
  if (session.ownSample || session.chosenSample?.recipe) session.useSample(null);
}

export function save(session) {
  const mine = saving.then(() => saveNow(session));
  saving = mine.catch(() => {});
  return mine;
}

async function saveNow(session) {
  await session.flushed().catch(notSaved);
  const untitled = !session.revision && session.path === session.project.untitled;
  const path = untitled ? await askName(session) : session.path;
  if (!path) return;
  const { syntaxError, view } = session;
  const error = syntaxError ?? (view?.text === session.text && view.error);
  // A request that failed says nothing about the pipeline.
  if (error && !(error instanceof ApiError) && session.project.serving) {
    const text =
      `The preview found an error${error.line ? ` on line ${error.line}` : ""}: ${error.message}. ` +
      "If the file does not load, the server keeps running any version that it has loaded before.";
    if (!(await confirmed("Save this pipeline?", text, "Save anyway"))) return;
  }
  await write(session, path, session.revision).catch(notSaved);
}

function notSaved({ message, fix }) {
  throw { message: `Not saved: ${message}`, fix };
}

/** Takes up a change made on disk, unless that would lose one made here. */
export async function followDisk(session) {
  await saving;
  const { path, revision } = session;
  const file = await api("GET", "api/designer/pipeline", { query: { path } });
  await session.settled();
  const isSameFile = session.path === path && session.revision === revision;
  if (!isSameFile || session.unsaved || !file.revision || file.revision === revision) return;
  await session.load(file);
  toast(`Read ${path} again, since it changed on disk.`);
}

async function write(session, path, revision) {
  const { text, path: open } = session;
  try {
    const saved = await api("PUT", "api/designer/pipeline", { body: { path, text, revision } });
    unanswered = [];
    if (session.path === open) session.onDisk(saved);
    // Under a server the news is whether it loads, which the toolbar gives.
    if (!session.project.serving) toast(`Saved ${saved.path}.`);
  } catch (error) {
    if (error.transient) unanswered.push(text);
    if (error.code !== "changed_on_disk") throw error;
    const disk = await api("GET", "api/designer/pipeline", { query: { path } });
    const isOwn = disk.revision && [text, ...unanswered].includes(disk.text);
    const choice = isOwn ? "mine" : await askWhichToKeep(session, disk);
    if (choice === "theirs") await session.load(disk);
    if (choice === "mine") await write(session, path, disk.revision);
  }
}

function askName(session) {
  const name = h("input", {
    required: true,
    autofocus: true,
    spellcheck: "false",
    placeholder: "tidy-orders",
  });
  const hint = session.project.serving
    ? "The server runs a file in pipelines/ as soon as it is saved."
    : null;
  return dialog("Save the pipeline", (close) => {
    const onsubmit = (event) => {
      event.preventDefault();
      close(pathFor(session, name.value.trim()));
    };
    return h(
      "form.stack",
      { onsubmit },
      field("Name", name, hint),
      h(".actions", h("button.primary", "Save")),
    );
  });
}

function pathFor({ project }, name) {
  const file = /\.ya?ml$/.test(name) ? name : `${name}.yaml`;
  return name.includes("/") ? file : project.untitled.replace(/[^/]*$/, () => file);
}
