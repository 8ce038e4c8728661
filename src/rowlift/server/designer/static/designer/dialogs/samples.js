// The places that a sample can come from.

import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { counted, dialog, errorNotice, field, select, sized, toast } from "../../lib/widgets.js";
import { removeSample, takeSample } from "../sampling.js";
import { at } from "../tree.js";
import { pick } from "./picker.js";

const CONTENT_TYPES = [
  "application/json",
  "application/cbor",
  "application/octet-stream",
  "text/plain",
];
const ENCODINGS = [
  ["text", "Text"],
  ["hex", "Hexadecimal"],
  ["base64", "Base64"],
];
const pasted = {
  payloads: "",
  content_type: CONTENT_TYPES[0],
  encoding: "text",
  device: "sample-device",
  path: "/",
};

addEventListener("signout", () => (pasted.payloads = ""));

export function sampleButtons(session, primary = false) {
  const button = (choose, ...label) =>
    h("button", { onclick: () => choose(session).catch(toast) }, label);
  const file = h("input", {
    type: "file",
    hidden: true,
    onchange: () => file.files[0] && upload(session, file.files[0]),
  });
  return [
    h(
      primary ? "button.primary" : "button",
      { onclick: () => file.click() },
      icon("upload"),
      "Upload a file",
    ),
    file,
    button(projectFile, "Project file"),
    button(paste, "Paste messages"),
    button(recent, "Recent messages"),
    button(rejects, "Its rejects"),
    button(task, "Generation task"),
    isCopy(session) && button(removeSample, "Remove the sample"),
    h(
      "p.hint.kept",
      `Unless it is a file of the project, the server keeps a copy of the sample for ${session.project.kept_hours} hours at most.`,
    ),
  ];
}

function isCopy({ chosenSample, project }) {
  const id = chosenSample?.source.id;
  return Boolean(id) && id !== project.sample?.source.id;
}

export async function upload(session, file) {
  const most = session.project.upload_bytes;
  if (file.size > most) {
    return toast({
      message: `${file.name} is larger than the limit of ${sized(most)}`,
      fix: "put it in the project's folder, and choose it there",
    });
  }
  toast(`Uploading ${file.name}…`);
  try {
    const source = await api("POST", "api/designer/uploads", {
      query: { name: file.name },
      body: file,
    });
    session.useSample({ label: file.name, source });
    toast(`Uploaded ${file.name}, ${sized(file.size)}.`);
  } catch (error) {
    toast(error);
  }
}

async function projectFile(session) {
  const { data } = await api("GET", "api/designer/files");
  const chosen = await pick(
    "A file of the project",
    data.map(({ path, size }) => ({ label: path, tag: sized(size) })),
    {
      placeholder: "Search, or type a path",
      invent: (label) => ({ label, note: "a path in the project" }),
      nothing: "The project has no data files.",
    },
  );
  if (chosen)
    session.useSample({ label: chosen.label, source: { kind: "file", path: chosen.label } });
}

async function task(session) {
  const steps = await api("GET", "api/designer/tasks");
  const items = steps.map((it) => ({
    label: it.step,
    note: `of the task ${it.task}`,
    recipe: { kind: "task", ...it },
  }));
  const chosen = await pick("Generate a sample", items, {
    nothing: "There are no steps to show. Tasks are read from tasks/ and plans/.",
  });
  if (chosen) await takeSample(session, `${chosen.label} (generated)`, chosen.recipe);
}

/** Shows `controls` in a form, which stays open if `submit(values)` throws. */
function ask(title, controls, submit) {
  return dialog(title, (close) => {
    const failure = h("div", { hidden: true });
    const onsubmit = async (event) => {
      event.preventDefault();
      try {
        await submit(Object.fromEntries(new FormData(event.target)));
        close();
      } catch (error) {
        fill(failure, errorNotice(error)).hidden = false;
      }
    };
    return h(
      "form.stack",
      { onsubmit },
      controls,
      failure,
      h(".actions", h("button.primary", "Use as the sample")),
    );
  });
}

function recent(session) {
  const about = session.project.serving
    ? "The newest messages that this pipeline would take, as they arrived. The server holds the last hour's in memory, up to 1,000 for each pipeline, and stores those that no pipeline took."
    : "The newest messages that no pipeline of this project's server took, and that this one would. The server's own designer also has those that were taken.";
  return arrived(session, "recent", "Recent messages", about);
}

function rejects(session) {
  const about =
    "The newest messages that this pipeline rejected under the server, as they arrived, or else the rejects file of its last run. They stay rejects.";
  return arrived(session, "rejects", "Rejects", about);
}

function arrived(session, kind, title, about) {
  return ask(
    title,
    [
      h("p.muted", about),
      field("Device", h("input", { name: "device", placeholder: "All devices", autofocus: true })),
    ],
    ({ device }) =>
      takeSample(session, device ? `${title} of ${device}` : title, {
        kind,
        device,
        limit: session.limit,
      }),
  );
}

/** The form starts with a message that the pipeline's filter takes. */
function suitRoute({ tree }) {
  const [path, type] = ["path", "content_type"].map((key) => at(tree, "filter", key)?.text);
  pasted.path = path?.replace(/\*$/, "") || "/";
  pasted.content_type = type?.includes("/") && !type.includes("*") ? type : CONTENT_TYPES[0];
  pasted.encoding = /cbor|octet-stream/.test(pasted.content_type) ? "hex" : "text";
}

function paste(session) {
  if (!pasted.payloads) suitRoute(session);
  const input = (name, more) =>
    h("input", { name, value: pasted[name], required: true, spellcheck: "false", ...more });
  return ask(
    "Paste messages",
    [
      field(
        "Payloads",
        h("textarea.mono", {
          name: "payloads",
          value: pasted.payloads,
          rows: 9,
          required: true,
          autofocus: true,
          spellcheck: "false",
          placeholder: '{"temp": 21.5}\n{"temp": 22.0}',
        }),
        "One message a line. One JSON value may also take several lines.",
      ),
      h(
        ".pair",
        field("Content type", input("content_type", { list: "content-types" })),
        field("Written as", select(ENCODINGS, pasted.encoding, { name: "encoding" })),
        field("Device", input("device")),
        field("Path", input("path")),
      ),
      h(
        "datalist",
        { id: "content-types" },
        CONTENT_TYPES.map((value) => h("option", { value })),
      ),
    ],
    (values) => {
      const { payloads: text, encoding } = Object.assign(pasted, values);
      const payloads =
        encoding === "text" && isJson(text)
          ? [text.trim()]
          : text.split(/\r?\n/).filter((it) => it.trim());
      return takeSample(session, counted(payloads.length, "pasted message"), {
        ...values,
        kind: "pasted",
        payloads,
      });
    },
  );
}

function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
