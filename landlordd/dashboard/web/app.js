// What is on screen, and the frame around it. The dashboard and the report differ only in where data comes from.
//
// A view has a `title` and `draw(job, data, state)`. It may have `load(source, job, role, earlier)` for data beyond
// the overview, `drawsEarly` if it can do without that for a moment, and `count(job)` for its tab.

import { h } from "./dom.js";
import { dateAndTime } from "./format.js";
import { icon } from "./icons.js";
import { jobOf } from "./job.js";
import { address, currentPlace } from "./place.js";
import { forgetChoices, redraw, setScene } from "./screen.js";
import { activity } from "./views/activity.js";
import { checks } from "./views/checks.js";
import { diff } from "./views/diff.js";
import { graph } from "./views/graph.js";
import { heading } from "./views/heading.js";
import { jobList } from "./views/jobs.js";
import { network } from "./views/network.js";
import { plan } from "./views/plan.js";
import { spend } from "./views/spend.js";
import { timeline } from "./views/timeline.js";
import { transcripts } from "./views/transcripts.js";
import { empty } from "./widgets.js";

const VIEWS = new Map(Object.entries({ graph, timeline, spend, transcripts, checks, diff, network, plan, activity }));

/** `steering` is set in the dashboard, and `onlyJob` in a report. */
export const state = { place: {}, jobs: null, job: null, data: undefined, trouble: null, steering: null, onlyJob: null };

/** Calls `arrive` now and after each move, with a signal of the next. Returns a way to call it afresh. */
export function onMove(arrive) {
  let visit = new AbortController();
  const refresh = () => {
    visit.abort();
    visit = new AbortController();
    arrive(visit.signal);
  };
  const move = () => {
    const { job, view, role } = currentPlace();
    const place = { job: state.onlyJob ?? job, view: VIEWS.has(view) ? view : "graph", role };
    if (place.job !== state.place.job) {
      forgetChoices();
      state.job = null;
    }
    document.getElementById("dialog").close();
    Object.assign(state, { place, data: undefined, trouble: null });
    redraw();
    refresh();
  };
  setScene(frame);
  addEventListener("hashchange", move);
  addEventListener("keydown", switchView);
  move();
  return refresh;
}

export async function load(source, signal) {
  const { place, data } = state;
  const update = (changes) => {
    if (signal.aborted) return;
    Object.assign(state, changes);
    redraw();
  };
  if (!place.job) return update({ jobs: await source.jobs(), trouble: null });
  const overview = await source.read(place.job, "overview");
  const job = jobOf(overview);
  update({ job, now: overview.now });
  update({ data: (await VIEWS.get(place.view).load?.(source, job, place.role, data)) ?? null, trouble: null });
}

function switchView(event) {
  const isTyping = event.target.closest("input, textarea, select, dialog");
  const name = /^[1-9]$/.test(event.key) && [...VIEWS.keys()][event.key - 1];
  if (name && state.job && !(isTyping || event.ctrlKey || event.metaKey || event.altKey)) {
    location.hash = address(state.job.id, name);
  }
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
}

function frame() {
  const { place, job, jobs, trouble } = state;
  document.title = job ? `${job.id} ${job.status} · Landlord` : "Landlord";
  const isLost = trouble?.code === "unavailable";
  return [
    topBar(isLost),
    h("main",
      trouble && h(".callout.warn", { key: "trouble", role: "alert" }, icon("warn"),
        h("div", h("strong", isLost ? "Reconnecting…" : "This cannot be shown"), h("p", trouble.message)),
      ),
      place.job ? job && jobPage(job) : jobs && jobList(jobs, state.steering),
    ),
  ];
}

function topBar(isLost) {
  const { job, onlyJob, now, trouble } = state;
  const link = onlyJob
    ? h("span.muted", now && `Report of ${dateAndTime(now)}`)
    : h("span.link-state", { class: trouble ? "warn" : "good" }, isLost ? "Offline" : trouble ? "Stalled" : "Live");
  return h("header.top",
    h("a.brand", { href: address() }, h("span.logo", icon("home")), "Landlord"),
    h("nav.crumbs", { "aria-label": "Place" },
      !onlyJob && h("a", { href: address() }, "Jobs"),
      job && h("a.mono", { href: address(job.id) }, job.id),
    ),
    link,
    h("button.plain", { onclick: switchTheme, "aria-label": "Switch theme", title: "Switch theme" }, icon("theme")),
  );
}

function jobPage(job) {
  const { place, data } = state;
  const view = VIEWS.get(place.view);
  const tab = ([name, each], index) =>
    h("a", { href: address(job.id, name), "aria-current": each === view && "page", "aria-keyshortcuts": index + 1 },
      each.title,
      each.count?.(job) > 0 && h("span.count", each.count(job)),
    );
  const isLoading = view.load && data === undefined;
  return [
    heading(job, state.steering),
    h("nav.tabs", { "aria-label": "Views" }, [...VIEWS].map(tab)),
    h(".view", { key: place.view, id: place.view, "aria-busy": String(Boolean(isLoading)) },
      isLoading && !view.drawsEarly ? empty("Loading…") : view.draw(job, data, state),
    ),
  ];
}
