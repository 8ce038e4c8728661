// Keys for devices.

import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { confirmed, empty, errorNotice, field, toast } from "../lib/widgets.js";
import { listing, moment, table, textCell } from "./parts.js";

/** New keys by device, until Done is pressed or the user signs out. They outlast the view. */
const uncopied = new Map();
addEventListener("signout", () => uncopied.clear(), { capture: true });
addEventListener("beforeunload", (event) => uncopied.size && event.preventDefault());

export function devices() {
  const id = h("input", { required: true, placeholder: "boiler-1", autocomplete: "off", spellcheck: "false" });
  const [failure, keys] = [h("div", { hidden: true }), h(".stack.keys")];
  const list = listing("api/devices", () => ({}), draw, ["Previous", "Next"]);

  function drawKeys() {
    fill(keys, [...uncopied.values()].reverse().map((it) => keyCard(it, () => dismiss(it.id))));
  }

  function draw(items) {
    if (!items.length) return empty("No device has a key", h("p", "A key lets one device send messages as itself, and do nothing else."));
    const row = (it) =>
      h("tr", textCell(it.id), h("td", moment(it.added)),
        h("td.number", h("button.opens.danger", { "aria-label": `Remove ${it.id}`, onclick: () => remove(it.id) }, "Remove…")));
    return table("Device keys", [["Device", ""], ["Added", ".time"], [h("span.unseen", "Actions"), ".narrow"]], items.map(row));
  }

  async function add(event) {
    event.preventDefault();
    try {
      const added = await api("POST", "api/devices", { body: { id: id.value } });
      // Not a dialog, which Escape or an ended session would close before the key was copied.
      uncopied.set(added.id, added);
      drawKeys();
      [id.value, failure.hidden] = ["", true];
      keys.querySelector("button")?.focus();
      list.reload();
    } catch (error) {
      fill(failure, errorNotice(error)).hidden = false;
    }
  }

  function dismiss(device) {
    uncopied.delete(device);
    drawKeys();
    id.focus();
  }

  async function remove(device) {
    const text = `The key of "${device}" stops working at once, and cannot be brought back. What the device has sent stays.`;
    if (!(await confirmed("Remove this key?", text, "Remove"))) return;
    try {
      await api("DELETE", `api/devices/${encodeURIComponent(device)}`);
      toast(`Removed the key of "${device}".`);
      dismiss(device);
    } catch (error) {
      toast(error);
    }
    list.reload();
  }

  const form = h("form.row.wrap.filters", { onsubmit: add }, field("Device id", id), h("button.primary", "Add a key"));
  drawKeys();
  return { element: h(".stack.filling", form, failure, keys, list.element), wake: list.reload };
}

function keyCard({ id, key }, done) {
  const quoted = (word) => `'${String(word).replaceAll("'", "'\\''")}'`;
  const curl = `curl -sS ${quoted(new URL(".s/hello", location.href))} -H ${quoted(`Authorization: Bearer ${key}`)}`
    + ` -H 'Content-Type: application/json' -d '{"hello": "world"}'`;
  return h("section.card.stack.key", { "aria-label": `The key of ${id}` },
    h("h2.clip", `The key of ${id}`),
    h("p.notice.warn", "Copy it now. Only its hash is stored, so it cannot be shown again."),
    copyable("key", key),
    h("p.muted", "To send a first message, with a path that one of your pipelines takes in place of ", h("code", "/hello"), ":"),
    copyable("command", curl),
    h(".actions", h("button", { onclick: done }, "Done")));
}

function copyable(name, text) {
  const shown = h("pre.payload.grow", text);
  const copy = async () => {
    getSelection().selectAllChildren(shown);
    try {
      await navigator.clipboard.writeText(text);
      toast(`Copied the ${name}.`);
    } catch {
      // Without TLS, a page has a clipboard only on loopback.
      toast(`The ${name} is selected: press Ctrl-C or ⌘C to copy it.`);
    }
  };
  return h(".row", shown, h("button", { onclick: copy, "aria-label": `Copy the ${name}` }, "Copy"));
}
