// Draws a table's two clocks against the time of day, and under them its lag.
// While all is well both climb together; a stalled table's clock goes flat.

import { h } from "./dom.js";
import { clock, date, duration } from "./format.js";

const [second, minute, hour, day] = [1e3, 6e4, 36e5, 864e5];
const steps = [1, 2, 5, 10, 15, 30].map((n) => n * second).concat([1, 2, 5, 10, 15, 30].map((n) => n * minute), [1, 2, 3, 6, 12].map((n) => n * hour));
const shortestSpan = 20 * second;

// ticks returns a step and at most `most` round values from low to high.
function ticks(low, high, most) {
  const step = steps.find((s) => (high - low) / s < most) ?? Math.ceil((high - low) / most / day) * day;
  const values = [];
  for (let v = Math.ceil(low / step) * step; v <= high; v += step) values.push(v);
  return { step, values };
}

const timeLabel = (step) => (v) => (step >= day ? date(v).slice(5) : clock(v, step < minute));

// scale maps low to high onto 0 to 100.
const scale = (low, high) => (v) => (100 * (v - low)) / (high - low || 1);

// within returns the readings from a time on, with the one before it moved up to that edge.
function within(readings, start) {
  const first = readings.findIndex((r) => r.at >= start);
  if (first < 0) return [];
  const before = readings[first - 1];
  const edge = before ? [{ ...before, at: start, lagMs: before.lagMs && before.lagMs + start - before.at }] : [];
  return edge.concat(readings.slice(first));
}

// panel draws shapes in a box of 100 by 100 that stretches, with labels that do not.
function panel(name, label, y, values, word, shapes) {
  const at = (v) => `${(100 - y(v)).toFixed(2)}%`;
  return [
    h(`svg.axis.${name}`, { "aria-hidden": "true" }, values.map((v) => h("text", { x: "100%", y: at(v), dy: "0.35em" }, word(v)))),
    h(`svg.plot.${name}`, { role: "img", "aria-label": label },
      values.map((v) => h("line", { x1: 0, x2: "100%", y1: at(v), y2: at(v) })),
      h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, shapes)),
  ];
}

// clockChart returns null if there is nothing to draw.
export function clockChart({ now, readings }, span, goal) {
  const start = Math.min(Math.max(now - span, readings[0]?.at ?? now), now - shortestSpan);
  const shown = within(readings, start);
  if (shown.length === 0) return null;
  const last = shown.at(-1);
  const x = scale(start, now);
  const points = (y, field) => shown.map((r) => `${x(r.at).toFixed(2)} ${(100 - y(r[field])).toFixed(2)}`);
  // A lone reading still shows, as a dot.
  const line = (kind, through) => h(`path.${kind}`, { d: `M${through.join("L")}h0` });

  const [low, high] = [Math.min(...shown.map((r) => r.table)), Math.max(...shown.map((r) => r.stream))];
  const margin = Math.max((high - low) * 0.04, second);
  const y = scale(low - margin, high + margin);
  const [stream, table] = [points(y, "stream"), points(y, "table")];
  const clockTicks = ticks(low - margin, high + margin, 5);

  const worst = Math.max(goal, ...shown.map((r) => r.lagMs)) * 1.15;
  const lagY = scale(0, worst);
  const lag = points(lagY, "lagMs");
  const timeTicks = ticks(start, now, 5);

  const key = (kind, text, value) => h(`span.key.${kind}`, text, " ", h("b", value));
  return h("figure.chart",
    h("figcaption", key("stream", "The stream has reached", clock(last.stream)), key("table", "The table lacks nothing before", clock(last.table))),
    panel("clocks", "The stream's clock and the table's, over time", y, clockTicks.values, timeLabel(clockTicks.step), [
      h("path.gap", { d: `M${stream.concat(table.toReversed()).join("L")}z` }), line("stream", stream), line("table", table),
    ]),
    h("div.legend", key("lag", "Lag", duration(last.lagMs)), key("goal", "Goal", duration(goal))),
    panel("lag", "The table's lag, over time", lagY, ticks(0, worst, 3).values, duration, [
      h("path.gap", { d: `M${x(shown[0].at)} 100L${lag.join("L")}V100z` }), h("path.goal", { d: `M0 ${100 - lagY(goal)}H100` }), line("lag", lag),
    ]),
    h("svg.times", { "aria-hidden": "true" },
      timeTicks.values.filter((v) => x(v) < 94).map((v) => h("text", { x: `${x(v).toFixed(2)}%`, y: "1em" }, timeLabel(timeTicks.step)(v)))),
  );
}
