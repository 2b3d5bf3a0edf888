// A transcript as a chat, with each tool call and its result folded into one line.

import { h } from "../dom.js";
import { asText, timeOfDay } from "../format.js";
import { picture } from "../images.js";
import { fold, mark, output, paged } from "../widgets.js";

const PAGE = 300;
const CLAIM = "emit_checkpoint__";

/** While it `grows`, it stays scrolled to its end, unless the reader has gone up. */
export function conversation(role, lines, grows) {
  const [latest, earlier] = paged(`lines ${role}`, entriesOf(lines).reverse(), PAGE, "Show earlier");
  const hasRetries = lines.at(-1).attempt > 1;
  const onscroll = ({ target: log }) => (log.hasLeftEnd = log.scrollHeight - log.scrollTop - log.clientHeight > 40);
  const after = (log) => {
    if (grows && !log.hasLeftEnd && log.lines !== lines.length) log.scrollTop = log.scrollHeight;
    log.lines = lines.length;
  };
  return h(".conversation", { role: "log", tabindex: 0, "aria-label": "Transcript", onscroll, after },
    earlier,
    latest.reverse().map((entry, index) => {
      const key = `${role} ${entry.number}`;
      const opensAttempt = hasRetries && entry.attempt !== latest[index - 1]?.attempt;
      return [opensAttempt && h("h3.divider", { key }, `Attempt ${entry.attempt}`), drawn(entry, key, grows)];
    }),
  );
}

/** Results come in the order of their calls. The output of setup or a check comes in pieces, each naming its run. */
function entriesOf(lines) {
  const entries = [];
  let unanswered = [];
  const runs = new Map();
  lines.forEach((line, number) => {
    if (line.attempt === 0) {
      const { run, command, purpose, ended } = line.input ?? {};
      const entry = runs.get(run);
      if (line.kind === "result" && entry) {
        entry.result = { text: (entry.result?.text ?? "") + line.text, is_error: line.is_error };
        entry.isRunning = !ended;
      } else {
        entries.push({ ...line, number, input: { command, purpose }, isRunning: true });
        if (line.kind === "call") runs.set(run, entries.at(-1));
      }
      return;
    }
    if (line.kind === "result" && unanswered[0]?.tool === line.tool) {
      unanswered.shift().result = line;
      return;
    }
    entries.push({ ...line, number });
    unanswered = unanswered.filter((call) => call.attempt === line.attempt && (line.kind !== "call" || call.seq === line.seq));
    if (line.kind === "call") unanswered.push(entries.at(-1));
  });
  for (const call of unanswered) call.isAwaited = true;
  return entries;
}

function drawn(entry, key, grows) {
  const { kind, text } = entry;
  if (kind === "call") return call(entry, key, grows);
  if (kind === "text") return h("p.said", { key }, text);
  if (kind === "note") return h("p.note", { key, class: entry.is_error && "bad" }, text);
  const label = { prompt: "Prompt", thinking: "Thinking", result: "Result" }[kind];
  return fold({ key, class: `step ${kind}` }, summary(entry, label, h("span.clip.muted", text.slice(0, 300))), () =>
    kind === "thinking" ? h("p.said.muted", text) : output(text),
  );
}

function call(entry, key, grows) {
  const { tool, input, result } = entry;
  const fields = input?.constructor === Object ? Object.entries(input) : [["input", input]];
  const named = ["command", "pattern", "path", "url"].map((name) => input?.[name]).find((each) => typeof each === "string");
  const isClaim = tool.startsWith(CLAIM);
  const subject = isClaim ? tool.slice(CLAIM.length) : (named ?? JSON.stringify(input)).slice(0, 300);
  const unfinished = (entry.isAwaited || entry.isRunning) && grows ? "running" : "cancelled";
  const status = result && !entry.isRunning ? (result.is_error ? "failed" : "passed") : unfinished;
  const fault = result?.is_error && h("span.fault", result.text.slice(0, 300));
  return fold({ key, class: ["step call", fault && "failed"], open: entry.attempt === 0 && status !== "passed" },
    summary(entry, isClaim ? "Claims" : tool, h("span.clip", h("span.mono", subject), fault), mark(status)),
    () => [
      fields.map(([name, value]) => [h("h4", name), output(asText(value))]),
      result && [h("h4", result.is_error ? "Error" : "Result"), output(result.text), result.images?.map(picture)],
    ],
  );
}

function summary(entry, label, subject, sign) {
  return [h("strong.clip", label), subject, h("time", timeOfDay(entry.time)), sign ?? h("span.mark")];
}
