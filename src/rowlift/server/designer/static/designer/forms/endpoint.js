// An input, an output or a destination: a path with its options, or a catalogue entry.

import { h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { pickEndpoint } from "../dialogs/catalogue.js";
import { textAt } from "../tree.js";
import { entryForm, parametersForm, versionsOf } from "./entry.js";
import { Holder } from "./holder.js";

/** `use` is "source" or "destination". */
export function endpointForm(form, path, use) {
  const { session } = form;
  const type = textAt(session.tree, ...path, "type");
  // A file and a generator have short forms, whose keys stand where an entry has its `type`.
  const short = textAt(session.tree, ...path, "function") ? "function" : "file";
  const atTop = path.length === 1;
  const holder = new Holder(form, path, { shorthand: "path", optional: atTop });
  const change = async () => {
    const key = await pickEndpoint(session, use);
    if (!key || key === (type || short)) return;
    const typed = JSON.stringify({ type: key });
    const index = path[0] === "input" ? 0 : undefined;
    holder.edit((path) => [
      key === "file" && atTop ? { op: "unset", path } : { op: "set", path, typed, index },
    ]);
  };
  // Only the pipeline's own input and output can be replaced from the command line.
  const about = (text) => (atTop ? text : text.replace(/ `-[io]` replaces it\./, ""));
  const keys = versionsOf(session.catalog, short, [use])
    .at(-1)
    .parameters.map((it) =>
      it.name === "path" ? { ...it, kind: "text", description: about(it.description) } : it,
    );
  return [
    h(
      ".row",
      h(
        "button.chooser",
        { title: `Change the ${use}`, onclick: change },
        h("span.clip", type || short),
        icon("more"),
      ),
    ),
    type ? entryForm(form, path, [use]) : parametersForm(holder, keys),
  ];
}
