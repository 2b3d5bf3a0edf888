// What happened, in sentences, newest first.

import { h } from "../dom.js";
import { timeOfDay } from "../format.js";
import { icon } from "../icons.js";
import { finder, paged, panel, tenantLink, toneOf } from "../widgets.js";

// Each gives a tone, a sentence, and maybe its details.
const SENTENCES = {
  job_submitted: () => ["idle", "The job was submitted"],
  job_resumed: (event) => ["idle", "The job went on", event.reason],
  job_complete: (event) => [toneOf(event.status), `The job ended: ${event.status}`, event.reason ?? event.evidence],
  progress: (event) => ["idle", `${event.stage}: ${event.text}`],
  warning: (event) => ["warn", event.text],
  waiting: (event) => ["warn", `Waiting up to ${event.seconds} s`, event.reason],
  plan_ready: () => ["good", "The plan is ready"],
  approval_needed: () => ["ask", "The plan waits for approval"],
  plan_approved: () => ["good", "The plan was approved"],
  phase_started: (event) => ["idle", `Phase: ${event.title}`],
  log: (event) => ["idle", event.text],
  tenant_started: (event) => ["idle", `started attempt ${event.attempt}`],
  tenant_told: (event) => ["idle", "was told", event.text],
  tenant_complete: () => ["good", "is complete"],
  tenant_evicted: (event) => ["warn", "was evicted", event.reason],
  tenant_escalated: (event) => event.gave_up ? ["ask", "gave up", event.reason] : ["bad", "escalated", event.reason],
  tenant_cancelled: (event) => event.planned ? ["off", "handed the work over to a plan"] : ["off", "was cancelled", event.reason],
  checkpoint_passed: (event) => ["good", `passed its checkpoint “${event.checkpoint}”`],
  checkpoint_failed: (event) => ["bad", `failed its checkpoint “${event.checkpoint}”`, event.reason],
  check_finished: (event) => {
    const who = event.role ? "" : "The merged files ";
    return [event.passed ? "good" : "bad", `${who}${event.passed ? "passed" : "failed"} a check`, event.command];
  },
  baseline_finished: (event) => event.passed
    ? ["good", "The check passes on the starting files", event.command]
    : ["warn", "The check already fails on the starting files", event.command],
  egress_denied: (event) => ["warn", `${event.role ? "" : "A container "}was refused ${event.host}:${event.port}`, event.reason],
  host_allowed: (event) => ["good", `${event.host} is now allowed`],
};

export const activity = {
  title: "Activity",
  load: (source, job) => source.read(job.id, "activity"),
  draw,
};

function draw(job, events) {
  const { box, finds } = finder("find event", "Find an event");
  const told = events.toReversed().map((event) => [event, ...sentence(event)]);
  const [shown, more] = paged("events", told.filter(([event, , ...texts]) => finds(event.role, ...texts)), 200);
  const row = ([{ seq, time, role }, tone, text, details]) => h("li", { key: seq },
    h("time", timeOfDay(time)),
    icon(tone),
    h("div", h("p", role && [tenantLink(job, role), " "], text), details && h("p.brief.muted", details)),
  );
  return panel("Newest first", box, h("ol.events", shown.map(row)), more);
}

function sentence(event) {
  return SENTENCES[event.type]?.(event) ?? ["idle", event.type.replaceAll("_", " "), event.text ?? event.reason];
}
