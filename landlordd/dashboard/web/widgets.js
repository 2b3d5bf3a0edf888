// The small parts that several views share.

import { h } from "./dom.js";
import { number, percent } from "./format.js";
import { icon } from "./icons.js";
import { address } from "./place.js";
import { choose, chosen } from "./screen.js";

const TONES = {
  good: ["complete", "passed", "allowed", "proven"],
  busy: ["running", "planning"],
  ask: ["waiting", "gave up"],
  warn: ["partial", "evicted", "unchecked", "unproven", "out of budget"],
  bad: ["escalated", "failed", "refused"],
  off: ["cancelled"],
};
const STATUSES = ["complete", "running", "escalated", "cancelled", "pending"];

export function toneOf(status) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "idle";
}

export function mark(status) {
  return h("span.mark", { role: "img", "aria-label": status }, icon(toneOf(status)));
}

export function badge(status) {
  return h("span.badge", { class: toneOf(status) }, icon(toneOf(status)), status);
}

export function jobBadge({ status, queued }) {
  return badge(queued ? "queued" : status);
}

/** `body` is a function, so that what is folded away costs nothing. */
export function fold({ key, open = false, ...props }, summary, body) {
  const isOpen = chosen(key, open);
  const onclick = (event) => {
    event.preventDefault();
    choose(key, !isOpen);
  };
  return h("details.fold", { ...props, key, open: isOpen },
    h("summary", { onclick }, icon("chevron"), summary),
    isOpen && h(".folded", body()),
  );
}

export function panel(title, tools, ...body) {
  return h("section.panel", { key: title }, h("header", h("h2", title), h(".tools", tools)), body);
}

export function empty(title, advice) {
  return h(".empty", h("strong", title), h("p", advice));
}

export function output(text) {
  return h("pre.output", { tabindex: 0 }, text);
}

export function table(headings, rows) {
  const cell = (heading) => h("th", { scope: "col", class: heading.startsWith("#") && "figure" }, heading.replace("#", ""));
  return h(".scrolls", h("table", h("thead", h("tr", headings.map(cell))), h("tbody", rows)));
}

export function facts(pairs) {
  return h("dl.facts", pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]));
}

export function meter(fraction, tone) {
  return h(".meter", h("span", { class: tone, style: { width: percent(fraction) } }));
}

/** How many of these tenants are in each state, as [status, count]. */
export function tally(tenants) {
  const counts = STATUSES.map((status) => [status, tenants.filter((each) => each.status === status).length]);
  return counts.filter(([, many]) => many);
}

export function tallyInWords(tenants) {
  return tally(tenants).map(([status, many]) => `${number(many)} ${status}`).join(" · ");
}

export function progress(tenants) {
  const part = ([status, many]) =>
    h("span", { key: status, class: toneOf(status), style: { width: percent(many / tenants.length) } });
  return h(".meter", { title: tallyInWords(tenants) }, tally(tenants).map(part));
}

export function lineCounts({ insertions, deletions }) {
  return h("span.line-counts", h("span.plus", `+${number(insertions)}`), h("span.minus", `−${number(deletions)}`));
}

export function toggle(key, label, otherwise = false) {
  const isOn = chosen(key, otherwise);
  return h("button.small", { "aria-pressed": String(isOn), onclick: () => choose(key, !isOn) }, label);
}

/** A search box, and the test of whether any of some texts holds what was typed in it. */
export function finder(key, label) {
  const wanted = chosen(key, "");
  const oninput = (event) => choose(key, event.target.value);
  return {
    box: h("input.finder", { key, type: "search", placeholder: label, "aria-label": label, value: wanted, oninput }),
    finds: (...texts) => texts.some((text) => text?.toLowerCase().includes(wanted.toLowerCase())),
  };
}

/** The first of a long list, and a button for more. */
export function paged(key, items, size, label = "Show more") {
  const shown = chosen(key, size);
  const more = h("button.more", { key, onclick: () => choose(key, shown + size) },
    `${label} (${number(items.length - shown)})`,
  );
  return [items.slice(0, shown), items.length > shown && more];
}

export function tenantLink(job, role) {
  return h("a", { href: address(job.id, "transcripts", role) }, role);
}
