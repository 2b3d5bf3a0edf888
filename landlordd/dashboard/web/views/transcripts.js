// One tenant at a time: what it owes, its conversation as it grows, and a box to tell it something.

import { h } from "../dom.js";
import { asText, count, dollars, duration } from "../format.js";
import { address } from "../place.js";
import { badge, empty, finder, fold, mark, output, panel } from "../widgets.js";
import { conversation } from "./conversation.js";

const FEW = 12;

export const transcripts = { title: "Transcripts", drawsEarly: true, load, draw };

async function load(source, job, asked, earlier) {
  const role = asked ?? earlier?.role ?? firstToRead(job);
  const lines = earlier?.lines ?? [];
  if (!(job.byRole.get(role)?.exists || job.staff.includes(role) || job.logs.includes(role))) return { role, lines };
  return { role, lines: lines.concat(await source.transcript(job.id, role, lines.at(-1)?.seq ?? 0)) };
}

function firstToRead(job) {
  const [pressing] = ["escalated", "running", "complete"].flatMap((status) =>
    job.tenants.filter((tenant) => tenant.status === status),
  );
  return pressing?.role ?? job.staff[0] ?? job.tenants[0]?.role ?? job.logs[0];
}

function draw(job, data, { place, steering }) {
  if (!job.tenants.length && !job.staff.length && !job.logs.length) return panel("Transcripts", null, empty("No tenant has started"));
  const role = place.role ?? data?.role;
  const tenant = job.byRole.get(role);
  const listens = !job.ended && tenant?.exists && ["pending", "running"].includes(tenant.status);
  const silence = data ? empty("Nothing has been said yet", tenant?.last_error) : empty("Loading…");
  return h(".split",
    roster(job, role),
    h("section.panel.talk", { key: role },
      h("header", h("h2.clip", role), tenant && badge(tenant.status), tenant && h(".tools", sums(job, tenant, steering))),
      tenant && duties(tenant),
      data?.lines.length ? conversation(role, data.lines, listens || (!tenant && !job.ended)) : silence,
      listens && steering?.tellForm(job, role),
    ),
  );
}

function roster(job, current) {
  const { box, finds } = finder("find speaker", "Find a tenant or state");
  const link = (role, status) => finds(role, status) &&
    h("a", { key: role, href: address(job.id, "transcripts", role), "aria-current": role === current && "true" },
      status && mark(status),
      h("span.clip", role),
    );
  const after = (list) => {
    const shown = list.querySelector("[aria-current]");
    if (shown && list.shown !== shown) list.scrollTop += offScreenBy(shown, list);
    list.shown = shown;
  };
  return h("nav.roster", { "aria-label": "Tenants" },
    job.tenants.length > FEW && box,
    h(".names", { after },
      job.tenants.map((tenant) => link(tenant.role, tenant.status)),
      job.staff.length > 0 && h("h3", "Planner and judges"),
      job.staff.map((role) => link(role)),
      job.logs.length > 0 && h("h3", "Setup and checks"),
      job.logs.map((role) => link(role)),
    ),
  );
}

function offScreenBy(element, list) {
  const distance = element.getBoundingClientRect().top - list.getBoundingClientRect().top;
  return distance < 0 || distance > list.clientHeight - element.offsetHeight ? distance - list.clientHeight / 2 : 0;
}

function sums(job, tenant, steering) {
  const facts = [tenant.agent, count(tenant.attempts, "attempt"), duration(tenant.time), dollars(tenant.dollars)];
  return tenant.attempts > 0 && [
    h("span.muted", facts.filter(Boolean).join(" · ")),
    steering && h("a.button.small", { href: address(job.id, "diff", tenant.role) }, "Its diff"),
  ];
}

function duties({ role, objective, checkpoints, passed, output: given, summary, last_error: error }) {
  const checkpoint = (name) => h("span.tag", mark(passed.has(name) ? "passed" : "pending"), name);
  const handedOn = { ...(passed.size > 0 && { checkpoints: Object.fromEntries(passed) }), output: given ?? undefined };
  return h(".duties",
    objective && h("p", objective),
    checkpoints.length > 0 && h("p.tags", checkpoints.map(checkpoint)),
    error && h("p.problem.brief", { title: error }, error),
    summary && summary !== error && fold({ key: `summary ${role}` }, "Its summary", () => output(summary)),
    (passed.size > 0 || given != null) && fold({ key: `artifact ${role}` }, "What it handed on", () => output(asText(handedOn))),
  );
}
