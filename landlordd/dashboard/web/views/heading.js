// The top of a job's page: how it stands, its figures, and whatever needs the reader.

import { h } from "../dom.js";
import { count, dateAndTime, dollars, duration, number, policy } from "../format.js";
import { icon } from "../icons.js";
import { address } from "../place.js";
import { fold, jobBadge, lineCounts, meter, output, progress, toneOf } from "../widgets.js";

const MAX_HOSTS = 2;

export function heading(job, steering) {
  const pull = job.pull_request;
  const agents = [...new Set(job.tenants.map((tenant) => tenant.agent).filter(Boolean))];
  return [
    h("header.title",
      h("div",
        h("h1", job.goal),
        h("p.byline",
          h("span", { role: "status" }, jobBadge(job)),
          job.name && h("strong.clip", job.name),
          (job.labels ?? []).map((label) => h("span.tag", label)),
          h("span", `Started ${dateAndTime(job.start)}`),
          h("span.clip", `Network: ${policy(job.network)}`),
          agents.length > 0 && h("span.clip", `Agent: ${agents.join(", ")}`),
          // The daemon accepts only an http or https address here.
          pull && h("a", { href: pull.url, target: "_blank", rel: "noreferrer" }, `PR #${pull.number}`),
          job.notice && h("span.clip.notice", job.notice),
        ),
      ),
      steering && h(".actions",
        !job.ended && h("button", { key: "cancel", onclick: () => steering.cancel(job) }, "Cancel"),
        job.ended && job.status !== "complete" && h("button.primary", { onclick: () => steering.resume(job) }, "Resume"),
      ),
    ),
    job.status === "complete" ? evidence(job) : ending(job, steering),
    summary(job),
    figures(job),
    approval(job, steering),
    baseline(job),
    steering && !job.ended && refusedHosts(job, steering),
    cautions(job),
  ];
}

function figures(job) {
  const { tenants, cost, max_dollars: cap, checks, changes } = job;
  const complete = tenants.filter((tenant) => tenant.status === "complete").length;
  const passed = checks.filter((check) => check.passed).length;
  const share = cap ? cost.dollars / cap : 0;
  const later = job.ended ? "none ran on the result" : "once it ends";
  const figure = (view, name, value, of, below) =>
    h("a.figure-card", { href: address(job.id, view) },
      h("span.name", name),
      h("span.value", h("strong", value), of),
      h(".below", below),
    );
  return h(".figures", { key: "figures" },
    figure("graph", "Tenants", number(complete), ` of ${number(tenants.length)} complete`, progress(tenants)),
    figure("spend", "Spend", dollars(cost.dollars), cap ? ` of ${dollars(cap)}` : " with no cap",
      meter(share, share > 0.8 ? "warn" : "accent"),
    ),
    figure("timeline", "Time", duration(job.end - job.start), "", count(cost.steps, "model call")),
    checks.length
      ? figure("checks", "Checks", number(passed), ` of ${checks.length} passed`, "on exactly these files")
      : figure("checks", "Checks", "–", "", later),
    changes
      ? figure("diff", "Changes", number(changes.files), changes.files === 1 ? " file" : " files", lineCounts(changes))
      : figure("diff", "Changes", "–", "", job.ended ? "none" : later),
  );
}

function callout(key, tone, title, body, buttons) {
  return h(".callout", { key, class: tone }, icon(tone), h("div", h("strong", title), body), h(".actions", buttons));
}

function approval(job, steering) {
  return job.status === "waiting" && callout("approval", "ask", "The plan waits for approval",
    h("p", "No tenant starts without it. To run an edited plan: ", h("code", `landlordctl approve ${job.id} -f FILE`)),
    [
      h("a.button", { href: address(job.id, "plan") }, "Read the plan"),
      steering && h("button.primary", { onclick: () => steering.approve(job) }, "Approve"),
    ],
  );
}

function evidence(job) {
  const { title, command, finding } = job.verdict;
  const sentence = [title, finding && ": ", command && [h("code", { title: command }, command.slice(0, 200)), " "], finding];
  return title && callout("evidence", job.evidence === "unchanged" ? "warn" : toneOf(job.evidence), sentence);
}

function ending(job, steering) {
  const { title, reason } = job.verdict;
  if (!reason || job.status === "cancelled") return null;
  const culprit = job.tenants.find((tenant) => tenant.gave_up) ?? job.tenants.find((tenant) => tenant.status === "escalated");
  const link = (view, role, text) => h("a.button", { href: address(job.id, view, role) }, text);
  if (job.cause === "gave_up") {
    return callout("ending", "ask", title, words(reason), [
      culprit && steering && link("diff", culprit.role, "Its diff"),
      culprit && link("transcripts", culprit.role, "See what it tried"),
      steering && h("button.primary", { onclick: () => steering.resume(job) }, "Answer"),
    ]);
  }
  const [first, ...rest] = reason.trim().split("\n");
  const log = culprit?.role ?? (job.reason_code === "setup" && job.logs.at(-1));
  return callout("ending", toneOf(job.status), title || (job.status === "failed" ? "The job failed" : "The job stopped short"),
    [h("p.brief", first), rest.length > 0 && fold({ key: "reason" }, "Details", () => output(rest.join("\n")))],
    log && link("transcripts", log, "See what went wrong"),
  );
}

function summary({ verdict }) {
  return verdict.summary && h("section.account", { key: "summary" }, h("h2", "Summary"), words(verdict.summary));
}

function words(text) {
  return h("p.words", { tabindex: 0 }, text);
}

/** For a complete job, each check says how it stands without the change. */
function baseline({ baseline: check, status }) {
  if (!check || check.passed || status === "complete") return null;
  return fold({ key: "baseline", class: "aside" },
    [icon("warn"), h("span.clip", h("code", check.command), " already fails on the starting files")],
    () => output(check.output),
  );
}

function refusedHosts(job, steering) {
  const byRule = new Map(job.destinations.filter((each) => each.allow).map((each) => [each.allow, each]));
  return [...byRule.values()].slice(0, MAX_HOSTS).map(({ allow, roles, reason }) =>
    callout(`host ${allow}`, "warn", `${allow} was refused`,
      h("p.brief", `${roles[0] ?? "A container"} tried to reach it, but ${reason}.`),
      h("button", { onclick: () => steering.allow(job, allow) }, "Allow"),
    ),
  );
}

function cautions(job) {
  const leftOut = job.left_out.length > 0 && `Left out, since it could not be merged: ${job.left_out.join(", ")}`;
  const all = [leftOut, ...job.warnings].filter(Boolean);
  return all.length > 0 && fold({ key: "cautions", class: "aside" }, [icon("warn"), count(all.length, "warning")],
    () => h("ul", all.map((text) => h("li", text))),
  );
}
