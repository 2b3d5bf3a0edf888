// The job as a picture. A small one is cards joined by lines. A large one is bands of chips, where all the lines
// would be a tangle, so only those of the tenant under the pointer or in focus are drawn.

import { h } from "../dom.js";
import { asText, count, dollars, duration } from "../format.js";
import { icon } from "../icons.js";
import { remarkOn } from "../job.js";
import { address } from "../place.js";
import { choose, chosen } from "../screen.js";
import { empty, finder, mark, output, panel, progress, tallyInWords, toneOf } from "../widgets.js";
import { columnsOf, edgesOf, layersOf } from "./layers.js";
import { wires } from "./wires.js";

const MAX_CARDS = 36;
const TALLEST_COLUMN = 8;

export const graph = {
  title: "Graph",
  draw: (job) => [picture(job), answer(job)],
};

function picture(job) {
  if (!job.tenants.length) {
    const planner = job.staff.length > 0 && h("a", { href: address(job.id, "transcripts") }, "Read the planner's transcript");
    return panel("Tenants", null, empty(job.ended ? "No tenant ran" : "No tenants yet", planner || job.notice));
  }
  const layers = layersOf(job);
  const isSmall = job.tenants.length <= MAX_CARDS;
  const legend = job.spans.some((span) => span.role) && h("span.legend", h("i.critical"), "Critical path");
  if (isSmall && layers.length > 1 && layers.every((layer) => layer.tenants.length <= TALLEST_COLUMN)) {
    return panel("Tenants", legend, inColumns(job, layers));
  }
  const { box, finds } = finder("find tenant", "Find a tenant or state");
  return panel("Tenants", [legend, !isSmall && box], inBands(job, layers, isSmall ? card : chip, finds));
}

function inColumns(job, layers) {
  const { columns, routed } = columnsOf(layers, edgesOf(job));
  const path = job.spans.filter((span) => span.critical).map((span) => span.role);
  const pointed = chosen("pointed");
  for (const edge of routed) {
    const isCritical = path.some((role, index) => role === edge.from && path[index + 1] === edge.to);
    edge.class = [isCritical && "critical", [edge.from, edge.to].includes(pointed) && "lit"];
  }
  const column = (slots, index) => h(".column", { key: layers[index].title },
    h("h3", h("span.clip", layers[index].title), !routed.length && index < layers.length - 1 && icon("chevron")),
    h(".slots", slots.map(({ id, tenant }) => (tenant ? card(job, tenant) : h(".slot.passage", { key: id })))),
  );
  routed.sort((a, b) => Boolean(a.class[0]) - Boolean(b.class[0]));
  return h(".canvas.scrolls", h(".columns", columns.map(column), wires(columns.flat().map(({ id }) => id), routed)));
}

function inBands(job, layers, draw, finds) {
  const pointed = chosen("pointed");
  const found = layers.map(({ tenants }) => tenants.filter((tenant) => finds(tenant.role, tenant.status)));
  const ids = found.flat().map((tenant) => tenant.role);
  const edges = edgesOf(job)
    .filter(({ from, to }) => (from === pointed || to === pointed) && ids.includes(from) && ids.includes(to))
    .map(({ from, to }) => ({ through: [from, to], class: "lit" }));
  const near = new Set(edges.flatMap((edge) => edge.through));
  const band = ({ title, tenants }, index) => h("section.band", { key: title },
    h("header", h("h3.clip", title), progress(tenants), h("span.muted", tallyInWords(tenants))),
    h(".slots", found[index].map((tenant) => draw(job, tenant, near.has(tenant.role)))),
  );
  const style = { "--name": `${widthOfNames(job.tenants)}px` };
  return h(".canvas", h(".bands", { style, class: [draw === chip && "dense", near.size > 0 && "pointing"] },
    layers.map(band),
    wires(ids, edges, { downward: true }),
  ));
}

/** Estimates the width in pixels that the longest name needs, within limits. */
function widthOfNames(tenants) {
  return 7 * Math.min(36, Math.max(8, ...tenants.map((tenant) => tenant.role.length)));
}

function node(job, tenant, isNear) {
  const point = () => choose("pointed", tenant.role);
  const leave = () => choose("pointed", null);
  return {
    key: tenant.role,
    href: address(job.id, "transcripts", tenant.role),
    class: [toneOf(tenant.status), tenant.critical && "critical", isNear && "near"],
    title: [
      `${tenant.role}: ${tenant.status}`,
      remarkOn(tenant),
      tenant.depends_on.length > 0 && `Depends on ${tenant.depends_on.slice(0, 20).join(", ")}`,
    ].filter(Boolean).join("\n"),
    onmouseenter: point,
    onfocus: point,
    onmouseleave: leave,
    onblur: leave,
    onclick: leave,
  };
}

function card(job, tenant, isNear) {
  const { checkpoints, passed, attempts } = tenant;
  const pips = checkpoints.slice(0, 8).map((name) => h("i", { class: passed.has(name) && "passed", title: name }));
  return h("a.slot.card", node(job, tenant, isNear),
    h("span.role", mark(tenant.status), h("strong.clip", tenant.role),
      attempts > 1 && h("span.tag.warn", count(attempts, "attempt")),
    ),
    h("span.brief.remark", { class: tenant.doing && "mono" }, remarkOn(tenant) || tenant.status),
    h("span.foot",
      checkpoints.length > 0 && h("span.pips", pips, `${passed.size}/${checkpoints.length}`),
      h("span.sums", attempts ? `${duration(tenant.time)} · ${dollars(tenant.dollars)}` : "not started"),
    ),
  );
}

function chip(job, tenant, isNear) {
  const retries = tenant.attempts > 1 && h("b", { title: count(tenant.attempts, "attempt") }, `×${tenant.attempts}`);
  return h("a.slot.chip", node(job, tenant, isNear), mark(tenant.status), h("span.clip", tenant.role), retries);
}

/** What a workflow returned or a lone tenant said, which can be all that the job was for. */
function answer(job) {
  if (job.is_value_in_summary) return false;
  const value = job.value ?? (job.tenants.length === 1 ? job.tenants[0].output : null);
  return value != null && value !== "" && panel("Output", null, h(".padded", output(asText(value))));
}
