// Every attempt as a bar in time, with the chain of waits that decided how long the job took.

import { clockOf } from "../clock.js";
import { h } from "../dom.js";
import { duration, percent } from "../format.js";
import { address } from "../place.js";
import { chosen } from "../screen.js";
import { empty, mark, panel, toggle, toneOf } from "../widgets.js";

const STAGES = { image: "Image", setup: "Setup", plan: "Planning", approval: "Approval", merge: "Merge", check: "Final check" };
const MAX_FULL_HEIGHT_ROWS = 30;

export const timeline = { title: "Timeline", draw };

function draw(job) {
  if (!job.spans.length) return panel("Attempts", null, empty("Nothing has started yet"));
  const clock = clockOf(job);
  const all = rowsOf(job);
  const rows = chosen("only critical") ? all.filter((row) => row.spans.some((span) => span.critical)) : all;
  const legend = [
    h("span.legend", h("i.critical"), "Critical path"),
    h("span.legend", h("i.claim.good"), "Checkpoint passed"),
    h("span.legend", h("i.claim.bad"), "Rejected"),
    h("span.legend", h("i.swatch.warn"), "Evicted"),
    toggle("only critical", "Critical path only"),
  ];
  return panel("Attempts", legend,
    h(".gantt", { class: rows.length > MAX_FULL_HEIGHT_ROWS && "dense" },
      h(".scale", clock.labels()),
      rows.length > MAX_FULL_HEIGHT_ROWS && miniature(rows, clock),
      h(".rows", clock.rules(), rows.map((row) => line(job, row, clock))),
    ),
  );
}

function rowsOf(job) {
  const stages = [...Map.groupBy(job.spans.filter((span) => span.stage), (span) => span.stage)];
  return [
    ...stages.map(([stage, spans]) => ({ stage: STAGES[stage] ?? stage, spans, claims: [] })),
    ...job.tenants.filter((tenant) => tenant.spans.length),
  ].sort((a, b) => a.spans[0].start - b.spans[0].start);
}

/** Draws a small map of all the rows, for when they take several screens. */
function miniature(rows, clock) {
  const strokes = rows.flatMap(({ spans }, row) => spans.map((span) => ({ ...span, row })));
  const byTone = [...Map.groupBy(strokes, (span) => (span.critical ? "accent" : toneOf(span.outcome)))].sort().reverse();
  const stroke = ({ start, end, row }) => `M${1000 * clock.at(start)} ${row}H${1000 * clock.at(end)}`;
  return h(".miniature", { "aria-hidden": "true" },
    h("span.label.muted", "The whole job"),
    h("svg", { viewBox: `0 0 1000 ${rows.length}`, preserveAspectRatio: "none" },
      byTone.map(([tone, spans]) => h("path", { class: tone, d: spans.map(stroke).join("") })),
    ),
  );
}

function line(job, { stage, role, status, spans, claims }, clock) {
  const bar = (span) => {
    const what = stage ?? `Attempt ${span.attempt}: ${span.outcome}`;
    const label = [`${what}, ${duration(span.end - span.start)}`, span.critical && "On the critical path", span.reason];
    return h("span.bar", {
      class: [stage ? "accent" : toneOf(span.outcome), span.critical && "critical"],
      style: { left: percent(clock.at(span.start)), width: percent(clock.at(span.end) - clock.at(span.start)) },
      role: "img",
      title: label.filter(Boolean).join("\n"),
    });
  };
  const claim = ({ checkpoint, time, passed }) => h("i.claim", {
    class: passed ? "good" : "bad",
    style: { left: percent(clock.at(Date.parse(time))) },
    title: `${checkpoint} ${passed ? "passed" : "was rejected"}`,
  });
  return h(".row", { key: `${stage} ${role}`, class: spans.some((span) => span.critical) && "critical" },
    stage
      ? h("span.label.muted", stage)
      : h("a.label", { href: address(job.id, "transcripts", role) }, mark(status), h("span.clip", role)),
    h(".track", spans.map(bar), claims.map(claim)),
    h("span.took", duration(spans.reduce((sum, span) => sum + span.end - span.start, 0))),
  );
}
