// Dollars over time against the cap, and where they went.

import { clockOf } from "../clock.js";
import { h } from "../dom.js";
import { count, dollars, number, percent } from "../format.js";
import { chosen } from "../screen.js";
import { empty, facts, meter, paged, panel, tenantLink, toggle } from "../widgets.js";

// A line that stays under this share of the cap would lie flat on the axis.
const NEAR_THE_CAP = 0.2;

export const spend = {
  title: "Spend",
  load: (source, job) => source.read(job.id, "spend"),
  draw,
};

function draw(job, { points, models }) {
  if (!points.length) return panel("Over time", null, empty("Nothing is spent yet"));
  const [, total] = points.at(-1);
  const isNear = total >= NEAR_THE_CAP * job.max_dollars;
  const reachesCap = job.max_dollars && chosen("to the cap", isNear);
  return [
    panel("Over time", job.max_dollars && toggle("to the cap", "Scale to the cap", isNear),
      chart(job, points, Math.max(total, reachesCap ? job.max_dollars : 0)),
    ),
    h(".pair",
      panel("By tenant", null, shares("tenants", byTenant(job))),
      h("div",
        panel("By model", null, shares("models", Object.entries(models))),
        panel("Tokens", null, h(".padded", tokens(job.cost))),
      ),
    ),
  ];
}

function chart(job, points, highest) {
  const clock = clockOf(job);
  const step = roundStep((highest || 1) / 4);
  const levels = Array.from({ length: Math.floor(highest / step + 1e-9) + 2 }, (_, index) => index * step);
  const top = levels.at(-1);
  const [, total] = points.at(-1);
  const cap = job.max_dollars;
  const steps = points.map(([time, sum]) => `H${100 * clock.at(Date.parse(time))}V${100 - (100 * sum) / top}`);
  const line = `M0 100${steps.join("")}H100`;
  const level = (selector, amount, text) => h(selector, { style: { bottom: percent(amount / top) } }, h("span", text));
  return h(".chart", { role: "img", "aria-label": `${dollars(total)} spent in ${count(job.cost.steps, "model call")}` },
    h(".plot",
      levels.map((amount) => level(".level", amount, dollars(Number(amount.toPrecision(6))))),
      clock.rules(),
      h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
        h("path.area", { d: `${line}V100z` }),
        h("path.line", { d: line }),
      ),
      cap && level(cap > top ? ".cap.beyond" : ".cap", cap, `${cap > top ? "↑ " : ""}Cap ${dollars(cap)}`),
      level(".total", total, dollars(total)),
    ),
    clock.labels(),
  );
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

function byTenant(job) {
  const rest = job.tenants.reduce((left, tenant) => left - tenant.dollars, job.cost.dollars);
  const paid = job.tenants.filter((tenant) => tenant.dollars).map(({ role, dollars }) => [tenantLink(job, role), dollars]);
  return rest > 1e-6 ? [...paid, [h("span.muted", "Planner and judges"), rest]] : paid;
}

function shares(key, amounts) {
  const [shown, more] = paged(key, amounts.toSorted((a, b) => b[1] - a[1]), 12);
  const share = ([name, amount]) =>
    h("li", h("span.clip", name), meter(amount / shown[0][1], "accent"), h("span.figure", dollars(amount)));
  return [h("ul.shares", shown.map(share)), more];
}

function tokens(cost) {
  return facts([
    ["Input", number(cost.input_tokens)],
    ["Output", number(cost.output_tokens)],
    ["Cache", `${number(cost.cache_read_tokens)} read, ${number(cost.cache_write_tokens)} written`],
    ["Cut off", cost.unconfirmed_dollars && `at most ${dollars(cost.unconfirmed_dollars)} more`],
  ]);
}
