// A run on the whole of the sample's file, and under it the earlier runs that the server keeps.
// Only a run that was started from this dialog stands under its title. Any other says what it is of.

import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { dialog, errorNotice, field, select, toast } from "../../lib/widgets.js";
import { at, endpointLabel } from "../tree.js";
import { runAccount } from "./run-account.js";

export async function showRun(session) {
  await session.flushed();
  if (!session.sample)
    return toast({ message: "there is nothing to run on", fix: "choose a sample" });
  const { request, sample } = session;
  const [current, earlier] = [h(".stack"), h("section.stack.earlier", { "aria-label": "Earlier runs" })];

  function offer(error) {
    fill(current, error && errorNotice(error), choices(session, start));
    current.querySelector("button").focus();
    listEarlier().catch(toast);
  }

  async function listEarlier() {
    const runs = await api("GET", "api/designer/runs");
    fill(
      earlier,
      runs.length > 0 && [
        h("h3", "Earlier runs"),
        h("p.hint", `The server keeps the results of the last few, for ${session.project.kept_hours} hours at most.`),
        runs.map((run) => earlierRun(run, request, session.catalog, () => listEarlier().catch(toast))),
      ],
    );
  }

  async function start(options) {
    current.querySelector("button").disabled = true;
    try {
      const body = { ...request, label: sample.label, ...options };
      const run = await api("POST", "api/designer/runs", { body });
      fill(earlier);
      fill(current, runAccount(run, h("button", { onclick: () => offer() }, "Run again")));
      current.querySelector("a, button").focus();
    } catch (error) {
      offer(error);
    }
  }

  dialog(`Run on all of ${sample.label}`, () => [current, earlier]);
  offer();
}

function earlierRun(run, request, { downloads }, removed) {
  const { path, yaml, sample, label, format } = run.asked;
  const differences = [
    path !== request.path
      ? "It is a run of another pipeline."
      : yaml !== request.yaml && "The pipeline has been edited since.",
    ["kind", "id", "path"].some((key) => sample[key] !== request.sample[key])
      ? "It read another input."
      : run.input_changed && "Its input has changed since.",
  ].filter(Boolean);
  const remove = () => api("DELETE", `api/designer/runs/${run.id}/files`).then(removed, toast);
  const title = `${path} on ${label}`;
  return h(
    "section.card.stack",
    { "aria-label": title },
    h("p", h("b", title), h("span.muted", ` · ${new Date(run.started).toLocaleTimeString()} · ${downloads[format].title}`)),
    differences.length > 0 && h(".notice.warn", differences.join(" ")),
    runAccount(run, h("button.quiet", { onclick: remove }, "Remove")),
  );
}

function formatChoice({ tree, sample, catalog: { downloads } }) {
  const output = at(tree, "output");
  const isFile = output && (at(output, "type")?.text ?? "file") === "file";
  const file = isFile && (at(output, "path") ?? at(output, "parameters", "path") ?? output).text;
  const names = Object.keys(downloads).filter((name) => name !== "own" || (file && file !== "-"));
  const ending = sample.label.match(/\.(\w+)(\.gz|\.zst)?$/)?.[1].toLowerCase();
  const label = (name) => downloads[name].title + (name === "own" ? `, ${file}` : "");
  const hint = h("span");
  const onchange = () => {
    const skipped = control.value !== "own" && at(output, "transformation");
    fill(hint, downloads[control.value].hint, skipped && " The output's transformation is left out.");
  };
  const control = select(
    names.map((name) => [name, label(name)]),
    ["own", ending, "jsonl"].find((name) => names.includes(name)),
    { onchange },
  );
  onchange();
  return { control, element: field("Download as", control, hint) };
}

function choices(session, start) {
  const destinations = session.steps
    .map((step) => at(step, "destination"))
    .filter(Boolean)
    .map(endpointLabel)
    .filter((label) => label !== "batch");
  const format = formatChoice(session);
  const promise = h(".notice", { role: "status" });
  const button = h("button.primary");
  const onchange = () => {
    promise.classList.toggle("warn", deliver.checked);
    promise.textContent = deliver.checked
      ? `Every record will really be delivered to: ${destinations.join(", ")}. That cannot be undone.`
      : "Nothing is delivered, and the pipeline's own output is not written. You get the result as a download.";
    fill(button, icon("run"), deliver.checked ? "Run and deliver" : "Run");
  };
  const deliver = h("input", { type: "checkbox", onchange });
  onchange();
  const onsubmit = (event) => {
    event.preventDefault();
    start({ format: format.control.value, deliver: deliver.checked });
  };
  return h(
    "form.stack",
    { onsubmit },
    format.element,
    destinations.length > 0 &&
      h("label.row", deliver, `Also deliver to ${destinations.join(", ")}`),
    promise,
    session.steps.some((step) => at(step, "destination") && at(step, "transformer")) &&
      h("p.hint", "A transformer that shares a step with a destination does not change the download."),
    session.unsaved && h("p.hint", "This runs the text as it stands, with its unsaved changes."),
    h(".actions", button),
  );
}
