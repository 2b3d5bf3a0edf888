// Each run of a verify command, with its output.

import { h } from "../dom.js";
import { duration, timeOfDay } from "../format.js";
import { chosen } from "../screen.js";
import { empty, fold, mark, output, paged, panel, toggle } from "../widgets.js";

const MAX_OPEN = 3;
const BEFORE = { failed: "fails without the change", passed: "passes without the change too" };

export const checks = {
  title: "Checks",
  load: (source, job) => source.read(job.id, "checks"),
  draw,
};

function draw(job, runs) {
  if (!runs.length && !job.checks.length && !job.baseline) {
    return panel("Checks", null, empty("No check has run", "A job or a checkpoint gets one with its verify field."));
  }
  const final = job.checks.toSorted((a, b) => a.passed - b.passed);
  const failures = runs.filter((run) => !run.passed).reverse();
  const [shown, more] = paged("checks", chosen("only failed") ? failures : runs.toReversed(), 100);
  const opened = new Set([...final.slice(0, 1), ...failures.slice(0, MAX_OPEN)]);
  const row = (check) => checkRow(check, opened.has(check));
  return [
    final.length > 0 && panel("On the delivered files", h("span.muted", "Each in a fresh container"), final.map(row)),
    job.baseline && panel("On the starting files", null, checkRow({ ...job.baseline, role: "baseline" }, !runs.length)),
    runs.length > 0 && panel("Every run, newest first", failures.length > 0 && toggle("only failed", "Failed only"), shown.map(row), more),
  ];
}

function checkRow({ command, passed, output: text, seconds, before, role, time }, open) {
  return fold({ key: `check ${time} ${role} ${command}`, class: "entry", open },
    [
      mark(passed ? "passed" : "failed"),
      h("span.clip.mono.grows", { title: command }, command),
      before && h("span.tag", BEFORE[before]),
      time && h("span.tag", h("span.clip", role ?? "merged files")),
      h("span.took", duration(1000 * seconds)),
      time && h("time", timeOfDay(time)),
    ],
    () => output(text.trim() || "(no output)"),
  );
}
