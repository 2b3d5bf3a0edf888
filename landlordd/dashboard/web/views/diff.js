// The changes of the job, or of one tenant, file by file.

import { h } from "../dom.js";
import { count } from "../format.js";
import { address } from "../place.js";
import { chosen } from "../screen.js";
import { empty, finder, fold, lineCounts, paged, panel, toggle } from "../widgets.js";

const LINES_OPEN_AT_FIRST = 1500;
const LINES_PER_PAGE = 2000;
const HUNK = /^@@ -(\d+)\S* \+(\d+)/;

export const diff = { title: "Diff", count: (job) => job.changes?.files, drawsEarly: true, load, draw };

/** A diff is costly, so it is read again only when the files can have changed. */
async function load(source, job, role, earlier) {
  const tenant = job.byRole.get(role);
  const stamp = JSON.stringify([job.ended, tenant?.status, tenant?.attempts, tenant?.claims.length]);
  if (earlier?.stamp === stamp) return earlier;
  if (!(tenant ? tenant.attempts : job.ended && job.changes)) return { stamp };
  return { stamp, review: await source.read(job.id, "review", tenant?.role) };
}

function draw(job, data, { place, steering }) {
  const role = steering && job.byRole.get(place.role)?.role;
  const { box, finds } = finder("find file", "Find a file");
  const tools = [data?.review?.files.length > 1 && [box, toggle("names only", "Names only")], steering && whose(job, role)];
  if (!data?.review?.files.length) return panel("Changes", tools, nothing(job, data, role));
  const { files, more: unlisted } = data.review;
  const tests = new Set(job.changes?.tests_touched);
  let linesLeft = chosen("names only") ? 0 : LINES_OPEN_AT_FIRST;
  const fits = (file) => {
    const lines = file.hunks.split("\n").length;
    return lines <= linesLeft && (linesLeft -= lines) >= 0;
  };
  const [shown, more] = paged("files", files.filter((file) => finds(file.path)), 100);
  return panel("Changes", tools,
    shown.map((file) => fileRow(job, file, fits(file), tests.has(file.path))),
    more,
    unlisted > 0 && h("p.padded.muted", `${count(unlisted, "more file")} changed. `, wholeDiff(job)),
  );
}

function whose(job, role) {
  const onchange = (event) => (location.hash = address(job.id, "diff", event.target.value));
  const option = (value, label) => h("option", { key: value, value }, label);
  const after = (select) => (select.value = role ?? "");
  return h("select", { "aria-label": "Whose changes", onchange, after },
    option("", "The job's result"),
    job.tenants.filter((tenant) => tenant.attempts).map((tenant) => option(tenant.role, tenant.role)),
  );
}

function nothing(job, data, role) {
  if (!data) return empty("Loading…");
  if (job.ended) return empty("No files changed");
  if (role) return empty("No changes are saved yet", "A tenant's files are saved when it claims a checkpoint or ends.");
  return empty("The result comes when the job ends", "Until then, each tenant's own changes can be read.");
}

function wholeDiff(job) {
  return ["For all of it: ", h("code", `landlordctl diff ${job.id}`)];
}

function fileRow(job, file, open, isTest) {
  return fold({ key: `file ${chosen("names only", false)} ${file.path}`, class: "entry file", open },
    [
      h("span.clip.mono", { title: file.path }, file.path),
      h("span.tag", file.kind),
      file.mode && h("span.tag.warn", file.mode),
      isTest && h("span.tag.warn", { title: "A test or its configuration: read it" }, "test"),
      h("span.grows"),
      file.binary ? h("span.muted", "binary") : lineCounts(file),
    ],
    () => [
      file.hunks ? hunks(file) : !file.cut && h("p.padded.muted", file.binary ? "A binary file." : "No lines changed."),
      file.cut && h("p.padded.muted", "This is too large to show in full. ", wholeDiff(job)),
    ],
  );
}

function hunks(file) {
  const [lines, more] = paged(`lines of ${file.path}`, file.hunks.split(/\r?\n/).slice(0, -1), LINES_PER_PAGE);
  let [before, after] = [0, 0];
  const row = (line) => {
    const start = HUNK.exec(line);
    if (start) [before, after] = [Number(start[1]), Number(start[2])];
    if (start || line[0] === "\\") return h(".line.hunk", h("span"), h("span"), h("i"), h("code", line));
    return h(".line", { class: { "+": "plus", "-": "minus" }[line[0]] },
      h("span", line[0] !== "+" && before++),
      h("span", line[0] !== "-" && after++),
      h("i", line[0]),
      h("code", line.slice(1)),
    );
  };
  return [h(".patch", lines.map(row)), more];
}
