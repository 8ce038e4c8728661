// What goes in: the sample to design on, the pipeline's own input, and the messages that it takes.

import { fill, h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { field, select } from "../../lib/widgets.js";
import { sampleButtons } from "../dialogs/samples.js";
import { at } from "../tree.js";
import { folded, textInput, withCode } from "./controls.js";
import { endpointForm } from "./endpoint.js";
import { Holder } from "./holder.js";

const LIMITS = ["10", "100", "500", "1000"];

export function inputForm(form) {
  const { session } = form;
  const route = new Holder(form, ["filter"], { optional: true });
  return [
    sampleCard(form),
    h("h3", "The pipeline's input"),
    h(
      "p.hint",
      "Its options also apply to a sample file. A pipeline for devices' messages needs none.",
    ),
    endpointForm(form, ["input"], "source"),
    folded(
      form,
      ["filter"],
      "Which messages it takes",
      [
        field(
          "path",
          textInput(route, "path", { placeholder: "Any" }),
          withCode("Exact, or a prefix if it ends in `*`."),
        ),
        field("content_type", textInput(route, "content_type", { placeholder: "Any" })),
      ],
      Boolean(at(session.tree, "filter")),
    ),
  ];
}

function sampleCard(form) {
  const { session } = form;
  const label = h("b.clip");
  form.watch(() => fill(label, session.sample?.label ?? "No sample yet"));
  const onchange = ({ target }) => {
    session.limit = Number(target.value);
    session.emit("sample");
  };
  const own = session.chosenSample && session.ownSample;
  return h(
    "section.card.stack.rule",
    { "aria-label": "Sample" },
    h(
      ".row",
      icon("file"),
      label,
      h("span.grow"),
      select(
        LIMITS.map((it) => [it, `${it} records`]),
        String(session.limit),
        { "aria-label": "Size of the sample", onchange },
      ),
    ),
    h(
      ".row.wrap.sources",
      sampleButtons(session),
      own && h("button", { onclick: () => session.useSample(null) }, "The pipeline's input"),
    ),
    h("p.hint", "The sample is only for designing, and is not saved in the pipeline."),
  );
}
