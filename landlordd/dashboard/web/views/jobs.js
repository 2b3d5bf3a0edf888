// The list of jobs.

import { h } from "../dom.js";
import { count, dateAndTime, dollars, duration } from "../format.js";
import { address } from "../place.js";
import { badge, empty, finder, jobBadge, paged, panel, table } from "../widgets.js";

export function jobList(jobs) {
  const { box, finds } = finder("find job", "Find a job");
  const [shown, more] = paged("jobs", jobs.filter((job) => finds(job.id, job.goal, job.status, verdictOf(job))), 100);
  const active = jobs.filter((job) => !job.ended).length;
  const spent = jobs.reduce((sum, job) => sum + job.cost.dollars, 0);
  return [
    h("header.title", h("div",
      h("h1", "Jobs"),
      h("p.muted", `${count(jobs.length, "job")} · ${active} under way · ${dollars(spent)} spent`),
    )),
    panel("Newest first", box,
      jobs.length
        ? [table(["Status", "Verdict", "Goal", "Job", "Started", "#Time", "#Cost"], shown.map(row)), more]
        : empty("No jobs yet", ["Start one with ", h("code", 'landlordctl submit "GOAL"'), " and it will appear here."]),
    ),
  ];
}

function verdictOf(job) {
  return (job.evidence ?? job.cause)?.replace("_", " ");
}

function row(job) {
  const end = job.ended ? Date.parse(job.ended) : Date.now();
  return h("tr.linked", { key: job.id },
    h("td", jobBadge(job)),
    h("td", verdictOf(job) && badge(verdictOf(job))),
    h("td.wide", h("a.clip", { href: address(job.id) }, job.goal), job.reason && h(".clip.muted", job.reason)),
    h("td.mono.muted", job.id),
    h("td.muted", dateAndTime(job.created)),
    h("td.figure", duration(end - Date.parse(job.created))),
    h("td.figure", dollars(job.cost.dollars)),
  );
}
