// The time axis of the charts. It leaves out long pauses, or an hour's wait for approval would flatten all else.

import { h } from "./dom.js";
import { duration, percent } from "./format.js";

const SHORTEST_PAUSE = 10_000;
const STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];

export function clockOf(job) {
  const pauses = pausesOf(job);
  const worked = (time) =>
    time - job.start - pauses.reduce((sum, { start, end }) => sum + Math.max(0, Math.min(time, end) - start), 0);
  const length = Math.max(worked(job.end), 1);
  const step = 1000 * (STEPS.find((seconds) => length / seconds <= 8000) ?? length / 8000);
  const ticks = Array.from({ length: Math.floor((0.96 * length) / step) + 1 }, (_, index) => index * step);
  const at = (time) => worked(time) / length;
  const placed = (selector, fraction, text) => h(selector, { style: { left: percent(fraction) } }, text);
  return {
    /** Returns a position from 0 to 1. */
    at,
    labels: () => h(".axis", ticks.map((tick) => placed("span", tick / length, duration(tick)))),
    rules: () => h(".rules",
      ticks.map((tick) => placed("span", tick / length)),
      pauses.map(({ start, end }) =>
        placed(at(start) > 0.8 ? "span.pause.late" : "span.pause", at(start), h("em", `paused ${duration(end - start)}`)),
      ),
    ),
  };
}

function pausesOf(job) {
  const gaps = [];
  let reached = job.start;
  for (const span of [...job.spans.filter((each) => each.stage !== "approval"), { start: job.end, end: job.end }]) {
    if (span.start > reached) gaps.push({ start: reached, end: span.start });
    reached = Math.max(reached, span.end);
  }
  const busy = gaps.reduce((left, gap) => left - (gap.end - gap.start), job.end - job.start);
  return gaps.filter((gap) => gap.end - gap.start > Math.max(SHORTEST_PAUSE, busy / 4));
}
