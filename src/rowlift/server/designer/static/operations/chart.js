// A rate over time, as an area.

import { fill, h, svg } from "../lib/dom.js";
import { counted } from "../lib/widgets.js";

const [WIDTH, HEIGHT] = [600, 100];
const MOST_POINTS = 120;

/** `draw(history, longest)` shows the samples' `series`, over as many minutes as they cover. */
export function chart(series, title) {
  const [reading, total, plot, top, start] = [h("span"), h("span.muted"), h(".plot"), h("span"), h("span")];
  const cursor = h(".cursor", { hidden: true });
  let points = [];
  let pointed = null;

  function read() {
    const distance = (point) => Math.abs((point.from + point.to) / 2 - pointed);
    const point = pointed === null ? points.at(-1) : points.toSorted((a, b) => distance(a) - distance(b))[0];
    cursor.hidden = pointed === null || !point;
    if (!point) return fill(reading, h("b.muted", "–"));
    cursor.style.left = `${point.to * 100}%`;
    const when = cursor.hidden ? "" : ` at ${new Date(point.time * 1000).toLocaleTimeString()}`;
    fill(reading, h("b", rounded(point.rate)), h("span.muted", ` a second${when}`));
  }

  function point(at) {
    pointed = at;
    read();
  }

  function draw({ now, samples }, longest) {
    const end = samples.at(-1)?.time ?? now;
    const covered = samples.length ? end - samples[0].time + samples[0].seconds : 1;
    const span = Math.min(Math.ceil(covered / 60) * 60, longest);
    const spanName = counted(span / 60, "minute");
    const place = (time) => Math.max(1 - (end - time) / span, 0);
    const sum = (some, key) => some.reduce((all, it) => all + it[key], 0);
    points = [...Map.groupBy(samples, ({ time }) => Math.floor(time / (span / MOST_POINTS))).values()].map((some) => {
      const [time, seconds] = [some.at(-1).time, sum(some, "seconds")];
      return { time, from: place(time - seconds), to: place(time), rate: sum(some, series) / seconds };
    });
    const ceiling = roundAbove(Math.max(...points.map((it) => it.rate), 1));
    const xy = (at, rate) => `${(at * WIDTH).toFixed(1)},${(HEIGHT * (1 - rate / ceiling)).toFixed(1)}`;
    const line = points.length && `M${xy(points[0].from, points[0].rate)}L${points.map((it) => xy(it.to, it.rate)).join(" ")}`;
    fill(total, `${sum(samples, series).toLocaleString("en")} in ${spanName}`);
    fill(top, `${rounded(ceiling)}/s`);
    fill(start, `${spanName} ago`);
    fill(plot, svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": `${title}: ${total.textContent}` },
      svg("path.rules", { d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0,${y}H${WIDTH}`).join("") }),
      line ? [svg("path.area", { d: `${line}V${HEIGHT}H${points[0].from * WIDTH}z` }), svg("path.line", { d: line })] : null), cursor);
    read();
  }

  plot.onpointermove = ({ clientX }) => point((clientX - plot.getBoundingClientRect().left) / plot.clientWidth);
  plot.onpointerleave = () => point(null);
  const element = h(`figure.card.chart.${series}`,
    h("figcaption.row", h("h3.grow", title), total),
    h("p.reading", reading),
    h(".axis", top), plot, h(".axis", start, h("span", "now")));
  return { element, draw };
}

function rounded(rate) {
  return rate.toLocaleString("en", rate < 10 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 0 });
}

function roundAbove(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= value);
}
