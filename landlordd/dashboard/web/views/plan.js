// The job file as it will run: what a reader approves. Every field is shown, also those that are not known here.

import { h } from "../dom.js";
import { empty, facts, fold, paged, panel } from "../widgets.js";

const MAX_OPEN = 8;

export const plan = {
  title: "Plan",
  load: (source, job) => source.read(job.id, "plan"),
  draw,
};

function draw(job, { contracts = [], ...settings }) {
  const [shown, more] = paged("contracts", contracts, 100);
  const contract = ({ role, objective, checkpoints = [], ...rest }) =>
    fold({ key: `contract ${role}`, class: "entry", open: contracts.length <= MAX_OPEN },
      [h("strong.clip", role), h("span.clip.muted.grows", objective)],
      () => facts([["objective", objective?.length > 80 && objective], ...fields(rest), ...checkpoints.map(checkpoint)]),
    );
  const none = empty("No contracts", "A planner has yet to make them, or a workflow's script drives this job.");
  return [
    panel("Contracts", null, contracts.length ? [shown.map(contract), more] : none),
    panel("The job", null, h(".padded", facts(fields(settings)))),
  ];
}

function checkpoint({ name, description, ...rest }) {
  return ["checkpoint", [h("strong", name), description && ` ${description}`, facts(fields(rest))]];
}

function fields(given) {
  const isProse = (name) => ["prompt", "goal"].includes(name);
  const shown = (value) => (value?.every?.((item) => typeof item === "string") ? value.join(", ") : compact(value));
  return Object.entries(given).map(([name, value]) => [
    name.replaceAll("_", " "),
    isProse(name) ? value : shown(value) && h("span.mono", shown(value)),
  ]);
}

function compact(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}
