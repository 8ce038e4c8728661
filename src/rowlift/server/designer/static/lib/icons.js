// Line drawings on a grid of 16.

import { svg } from "./dom.js";

const PATHS = {
  add: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  up: "M8 13V3M4 7l4-4 4 4",
  down: "M8 3v10M4 9l4 4 4-4",
  more: "M4 6l4 4 4-4",
  remove: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9",
  undo: "M5.5 3l-3 3 3 3M2.5 6h7.5a3.5 3.5 0 0 1 0 7H7",
  redo: "M10.5 3l3 3-3 3M13.5 6H6a3.5 3.5 0 0 0 0 7h3",
  run: "M4.5 2.5v11l9-5.5z",
  refresh: "M13.5 8a5.5 5.5 0 1 1-1.8-4M12.5 1.5v3h-3",
  file: "M3.5 1.5h6l3 3v10h-9zM9.5 1.5v3h3",
  upload: "M8 10.5v-8M5 5.5l3-3 3 3M2.5 10.5v3h11v-3",
  download: "M8 2.5v8M5 7.5l3 3 3-3M2.5 10.5v3h11v-3",
  theme: "M13.5 9.5A5.8 5.8 0 1 1 6.5 2.5a5 5 0 0 0 7 7z",
  keys: "M1.5 4h13v8h-13zM5 9.5h6M4.5 6.5h0M7 6.5h0M9.5 6.5h0M12 6.5h0",
};

export function icon(name) {
  return svg(
    "svg.icon",
    { viewBox: "0 0 16 16", "aria-hidden": true },
    svg("path", { d: PATHS[name] }),
  );
}
