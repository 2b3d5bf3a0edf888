// The first page, which is an inbox: the latest jobs, grouped by what the reader should do about them.

import { h } from "../dom.js";
import { count, dateAndTime, dollars, duration, number } from "../format.js";
import { address } from "../place.js";
import { choose, chosen } from "../screen.js";
import { badge, empty, finder, jobBadge, paged, panel, table } from "../widgets.js";

const PAGE_ROWS = 20;
const MAX_LABELS = 8;
const GROUPS = ["Needs you", "Proven", "Complete, not proven", "Failed", "Under way", "Cancelled"];

export function jobList(jobs, steering) {
  const { box, finds } = finder("find job", "Find a job");
  const label = chosen("label", null);
  const labelled = jobs.filter((job) => label === null || job.labels?.includes(label));
  const found = labelled.filter((job) => finds(...searchedIn(job)));
  const spent = found.reduce((sum, job) => sum + job.cost.dollars, 0);
  const groups = GROUPS.map((title) => [title, found.filter((job) => groupOf(job) === title)]);
  const tally = groups.filter(([, some]) => some.length).map(([title, some]) => `${title}: ${number(some.length)}`);
  return [
    h("header.title.inbox",
      h("div",
        h("h1", "Jobs"),
        h("p.muted", [count(found.length, "job"), ...tally, `${dollars(spent)} spent`].join(" · ")),
      ),
      h(".tools", labelButtons(jobs, label), box),
    ),
    groups.map(([title, some]) => some.length > 0 && group(title, some, steering)),
    !jobs.length && empty("No jobs yet", ["Start one with ", h("code", 'landlordctl submit "GOAL"'), " and it will appear here."]),
    jobs.length > 0 && !found.length && empty("No job matches"),
  ];
}

function groupOf(job) {
  if (job.needs) return "Needs you";
  if (!job.ended) return "Under way";
  if (job.status === "complete") return job.evidence === "proven" ? "Proven" : "Complete, not proven";
  return job.status === "cancelled" ? "Cancelled" : "Failed";
}

function searchedIn(job) {
  return [job.id, job.name, job.goal, job.status, verdictOf(job), job.source?.repository, ...(job.labels ?? [])];
}

function labelButtons(jobs, current) {
  const latest = [...new Set(jobs.flatMap((job) => job.labels ?? []))].slice(0, MAX_LABELS);
  const button = (label) =>
    h("button.small.label", {
      key: label,
      "aria-pressed": String(label === current),
      onclick: () => choose("label", label === current ? null : label),
    }, h("span.clip", label));
  return [...new Set([...latest, current ?? []].flat())].map(button);
}

function group(title, jobs, steering) {
  const [shown, more] = paged(`jobs ${title}`, jobs, PAGE_ROWS);
  return panel(title, h("span.count", number(jobs.length)),
    h(".inbox", table(["Verdict", "Goal", "Next", "Job", "Started", "#Time", "#Cost"], shown.map((job) => row(job, steering)))),
    more,
  );
}

function verdictOf(job) {
  return job.needs === "budget" ? "out of budget" : (job.evidence ?? job.cause)?.replace("_", " ");
}

function row(job, steering) {
  const end = job.ended ? Date.parse(job.ended) : Date.now();
  const tags = [job.source?.repository, ...(job.labels ?? [])].filter(Boolean);
  return h("tr.linked", { key: job.id },
    h("td.verdict", verdictOf(job) ? badge(verdictOf(job)) : jobBadge(job)),
    h("td.wide",
      h(".goal",
        h("a.clip", { href: address(job.id, job.needs === "approval" ? "plan" : undefined) },
          job.name && [h("strong", job.name), " "],
          job.goal,
        ),
        tags.slice(0, 3).map((tag) => h("span.tag", tag)),
      ),
      job.reason && h(job.needs === "answer" ? ".question" : ".clip.muted", job.reason.slice(0, 1000)),
    ),
    h("td.next", nextStep(job, steering)),
    h("td.mono.muted", job.id),
    h("td.muted.started", dateAndTime(job.created)),
    h("td.figure", duration(end - Date.parse(job.created))),
    h("td.figure", dollars(job.cost.dollars)),
  );
}

function nextStep(job, steering) {
  if (job.needs === "answer" || job.needs === "budget") {
    return h("button.small", { onclick: () => steering.resumeListed(job) }, job.needs === "answer" ? "Answer" : "Resume");
  }
  // The daemon accepts only an http or https address here.
  const { number: pull, url } = job.pull_request ?? {};
  return url && h("a", { href: url, target: "_blank", rel: "noreferrer" }, `PR #${pull}`);
}
