// The places that a sample can come from.

import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { counted, dialog, errorNotice, field, select, sized, toast } from "../../lib/widgets.js";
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
    button(stored, "Stored messages"),
    button(task, "Generation task"),
  ];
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
    const { id } = await api("POST", "api/designer/uploads", {
      query: { name: file.name },
      body: file,
    });
    session.useSample({ label: file.name, source: { kind: "upload", id } });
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
  if (chosen) await take(session, `${chosen.label} (generated)`, chosen.recipe);
}

async function take(session, label, recipe) {
  const { id } = await api("POST", "api/designer/samples", { body: recipe });
  session.useSample({ label, source: { kind: "upload", id } });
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

function stored(session) {
  return ask(
    "Recent stored messages",
    [
      h("p.muted", "The newest messages in the stream store, as pipelines left them there."),
      field("Device", h("input", { name: "device", placeholder: "All devices", autofocus: true })),
    ],
    ({ device }) =>
      take(session, device ? `Stored messages of ${device}` : "Stored messages", {
        kind: "stored",
        device,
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
      return take(session, counted(payloads.length, "pasted message"), {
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
