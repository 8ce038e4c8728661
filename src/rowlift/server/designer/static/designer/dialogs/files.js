// Opening and saving the pipeline's file.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { confirmed, dialog, field, toast } from "../../lib/widgets.js";
import { differing } from "./differences.js";
import { pick } from "./picker.js";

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
  if (session.ownSample) session.useSample(null);
}

export async function save(session) {
  await session.settled();
  const untitled = !session.revision && session.path === session.project.untitled;
  const path = untitled ? await askName(session) : session.path;
  if (!path) return;
  if (session.error && session.project.serving) {
    const text =
      "It has an error. If it does not load, the server keeps running its last good version.";
    if (!(await confirmed("Save this pipeline?", text, "Save anyway"))) return;
  }
  await write(session, path, session.revision);
}

/** Takes up a change made on disk, unless that would lose one made here. */
export async function followDisk(session) {
  const { path, revision } = session;
  const file = await api("GET", "api/designer/pipeline", { query: { path } });
  if (
    session.path !== path ||
    session.revision !== revision ||
    !file.revision ||
    file.revision === revision
  )
    return;
  await session.settled();
  if (session.unsaved) return;
  await session.open(path);
  toast(`Read ${path} again, since it changed on disk.`);
}

async function write(session, path, revision) {
  const { text } = session;
  try {
    const saved = await api("PUT", "api/designer/pipeline", { body: { path, text, revision } });
    Object.assign(session, { path: saved.path, revision: saved.revision, savedText: text });
    session.emit("saved");
    toast(`Saved ${saved.path}.`);
  } catch (error) {
    if (error.code !== "changed_on_disk") throw error;
    await settleConflict(session, path);
  }
}

async function settleConflict(session, path) {
  const disk = await api("GET", "api/designer/pipeline", { query: { path } });
  const texts = [disk.text, session.text].map((text) => text.split("\n"));
  const marked = differing(...texts);
  const sides = ["On disk", "Yours"].map((title, side) => {
    const lines = texts[side].map((line, at) =>
      h(marked[side].has(at) ? "div.differs" : "div", line || " "),
    );
    const first = Math.min(...marked.map(([at = Infinity]) => at), lines.length - 1);
    requestAnimationFrame(() => lines[first].scrollIntoView({ block: "center" }));
    return h(
      ".stack",
      h("h3", title),
      h("pre.snippet.version-text", { tabindex: 0, "aria-label": title }, lines),
    );
  });
  const what = !disk.revision
    ? "was deleted"
    : session.revision
      ? "changed on disk"
      : "already exists";
  const choice = await dialog(
    `${path} ${what}`,
    (close) => [
      h("p", "Nothing has been saved. The lines that differ are marked."),
      h(".pair", sides),
      h(
        ".actions",
        h("button", { autofocus: true, onclick: () => close() }, "Cancel"),
        disk.revision &&
          h("button", { onclick: () => close("theirs") }, "Take the version on disk"),
        h("button.danger", { onclick: () => close("mine") }, "Overwrite it with mine"),
      ),
    ],
    { wide: true },
  );
  if (choice === "theirs") await session.open(path);
  if (choice === "mine") await write(session, path, disk.revision);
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
