// Where the job's containers tried to connect, and what was decided.

import { h } from "../dom.js";
import { number, policy, timeOfDay } from "../format.js";
import { badge, empty, paged, panel, table, tenantLink } from "../widgets.js";

const MAX_NAMED = 2;

export const network = { title: "Network", count: (job) => job.destinations.length, draw };

function draw(job, _, { steering }) {
  const [shown, more] = paged("destinations", job.destinations, 100);
  const tools = [
    h("span.muted.clip", "Policy: ", h("code", policy(job.network))),
    steering && job.network !== "public" && h("button.small", { onclick: () => steering.allow(job) }, "Allow a host"),
  ];
  const headings = ["Decision", "Host", "Tenants", "#Connections", "#Latest", ""];
  return panel("Connections", tools,
    shown.length
      ? [table(headings, shown.map((each) => row(job, each, steering))), more]
      : empty("No connection was tried", "Each one is decided on the host, and is listed here."),
  );
}

function row(job, { host, port, allowed, reason, allow, connections, roles, time }, steering) {
  const names = roles.slice(0, MAX_NAMED).map((role, index) => [index > 0 && ", ", tenantLink(job, role)]);
  return h("tr", { key: `${allowed} ${host}:${port}` },
    h("td", badge(allowed ? "allowed" : "refused")),
    h("td.wide", h(".clip.mono", host, h("span.muted", `:${port}`)), reason && h(".clip.muted", reason)),
    h("td", h(".clip.names",
      roles.length ? names : h("span.muted", "setup or a check"),
      roles.length > MAX_NAMED && h("span.muted", ` and ${number(roles.length - MAX_NAMED)} more`),
    )),
    h("td.figure", number(connections)),
    h("td.figure.muted", timeOfDay(time)),
    h("td.figure", steering && allow && h("button.small", { onclick: () => steering.allow(job, allow) }, "Allow")),
  );
}
