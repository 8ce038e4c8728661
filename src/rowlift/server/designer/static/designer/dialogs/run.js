// A run on the whole of the sample's file: its choices, its progress and its downloads.

import { address, api } from "../../lib/api.js";
import { fill, h, refill } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { counted, dialog, errorNotice, field, select, sized, toast } from "../../lib/widgets.js";
import { at, endpointLabel } from "../tree.js";

const FORMATS = [
  ["csv", "CSV"],
  ["jsonl", "JSON Lines"],
  ["json", "JSON"],
  ["xlsx", "Excel"],
  ["parquet", "Parquet"],
];
const POLL_MILLISECONDS = 200;

/** The latest run. Closing the dialog leaves it going, and opening it again shows it. */
let run = null;

export async function showRun(session) {
  await session.settled();
  if (!session.sample)
    return toast({ message: "there is nothing to run on", fix: "choose a sample" });
  const body = h(".stack");
  const watch = async () => {
    const { id } = run;
    while (run?.id === id) {
      refill(
        body,
        account(run, () => refill(body, choices(session, start))),
      );
      if (!body.contains(document.activeElement) || run.state !== "running")
        body.querySelector("a, button").focus();
      if (run.state !== "running" || !body.isConnected) return;
      await new Promise((wake) => setTimeout(wake, POLL_MILLISECONDS));
      run = await api("GET", `api/designer/runs/${id}`);
    }
  };
  const failed = (error) => {
    run = null;
    fill(body, errorNotice(error), choices(session, start));
  };
  const start = async (options) => {
    for (const button of body.querySelectorAll("button")) button.disabled = true;
    try {
      run = await api("POST", "api/designer/runs", { body: { ...session.request, ...options } });
      await watch();
    } catch (error) {
      failed(error);
    }
  };
  const unseen = run?.state === "running";
  if (!unseen) fill(body, choices(session, start));
  dialog(`Run on all of ${session.sample.label}`, () => body);
  if (unseen) await watch().catch(failed);
}

function choices(session, start) {
  const destinations = session.steps
    .map((step) => at(step, "destination"))
    .filter(Boolean)
    .map(endpointLabel);
  const ending = session.sample.label.match(/\.(\w+)(\.gz|\.zst)?$/)?.[1].toLowerCase();
  const format = select(FORMATS, FORMATS.some(([it]) => it === ending) ? ending : "jsonl");
  const promise = h(".notice", { role: "status" });
  const button = h("button.primary", { autofocus: true });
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
    start({ format: format.value, deliver: deliver.checked });
  };
  return h(
    "form.stack",
    { onsubmit },
    field(
      "Download as",
      format,
      "In CSV, text that a spreadsheet would run as a formula is defused.",
    ),
    destinations.length > 0 &&
      h("label.row", deliver, `Also deliver to ${destinations.join(", ")}`),
    promise,
    session.unsaved && h("p.hint", "This runs the text as it stands, with its unsaved changes."),
    h(".actions", button),
  );
}

function account(
  {
    id,
    state,
    share,
    seconds,
    read,
    written,
    filtered,
    rejected,
    delivered,
    waiting,
    reasons,
    files,
    error,
  },
  again,
) {
  const figure = (label, count, tone) =>
    h(
      "div",
      { class: count && tone ? tone : null },
      h("dt", label),
      h("dd", count.toLocaleString("en")),
    );
  const download = ({ part, size }) =>
    h(
      part === "output" ? "a.button.primary" : "a.button",
      { href: address(`api/designer/runs/${id}/${part}`), download: true },
      icon("download"),
      `${part === "output" ? "Output" : "Rejects"}, ${sized(size)}`,
    );
  const reason = (it) =>
    h(
      "tr",
      h("td.number", it.count.toLocaleString("en")),
      h("td", [it.step, it.field].filter(Boolean).join(", ")),
      h("td", it.example),
    );
  const cancel = () => api("DELETE", `api/designer/runs/${id}`).catch(toast);
  return [
    state === "running" &&
      h("progress", { max: 1, value: share || null, "aria-label": "Progress" }),
    state === "running" && waiting && h(".notice.warn", waiting),
    state === "done" && h(".notice.good", `Done in ${seconds.toFixed(2)} s.`),
    state === "cancelled" && h(".notice.warn", "Cancelled. There is no output."),
    error && errorNotice(error),
    h(
      "dl.figures",
      figure("Read", read),
      figure("Written", written),
      figure("Filtered", filtered),
      figure("Rejected", rejected, "bad"),
    ),
    Object.entries(delivered).map(([name, count]) =>
      h("p", `Delivered ${counted(count, "record")} at ${name}.`),
    ),
    reasons.length > 0 && h("table.table.reasons", h("tbody", reasons.map(reason))),
    state === "running"
      ? h(".actions", h("button", { onclick: cancel, "data-key": "cancel" }, "Cancel the run"))
      : h(
          ".row",
          files.map(download),
          h("span.grow"),
          h("button", { onclick: again }, "Run again"),
        ),
  ];
}
