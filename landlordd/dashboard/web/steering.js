// Handles the buttons: asks for confirmation where needed, calls the daemon, and shows any error in place.

import { h, render } from "./dom.js";
import { count, dollars } from "./format.js";
import { jobOf } from "./job.js";
import { choose, chosen } from "./screen.js";

const CAP_UNITS = { max_steps: "steps", max_tokens: "tokens", max_minutes: "minutes" };

export function steeringOf(api, refresh) {
  const act = (job, action, body) => api.act(job.id, action, body).then(refresh);

  const steering = {
    approve: (job) => ask({
      title: "Run this plan?",
      text: `${count(job.tenants.length, "tenant")} will start, ${capInWords(job)}.`,
      verb: "Run the plan",
      confirmed: () => act(job, "approve"),
    }),

    cancel: (job) => ask({
      title: `Cancel job ${job.id}?`,
      text: "Its tenants stop where they stand. What is done is kept, and you can resume it later.",
      verb: "Cancel the job",
      tone: "danger",
      confirmed: () => act(job, "cancel"),
    }),

    resume: (job) => ask({
      title: `Resume job ${job.id}`,
      text: `What is done is kept, and tenants that failed get fresh retries. It has spent ${dollars(job.cost.dollars)}.`,
      fields: resumeFields(job),
      verb: "Resume the job",
      confirmed: (given) => act(job, "resume", resumption(given)),
    }),

    /** A row of the inbox lacks what the dialog shows. If that cannot be read, the page says why. */
    resumeListed: ({ id }) => api.read(id, "overview").then((overview) => steering.resume(jobOf(overview)), refresh),

    allow: (job, host) => ask({
      title: host ? `Allow ${host}?` : "Allow a host",
      text: "Every tenant of this job can then reach it, and could send it the job's files.",
      fields: !host && field("Host", h("input", { name: "host", required: true, placeholder: "example.com" })),
      verb: "Allow the host",
      confirmed: (given) => act(job, "allow", { host: host ?? given.get("host") }),
    }),

    tellForm: (job, role) => tellForm(role, (text) => act(job, "tell", { role, text })),
  };
  return steering;
}

function capInWords(job) {
  return job.max_dollars ? `under a cap of ${dollars(job.max_dollars)}` : "with no cap on dollars";
}

function field(label, control) {
  return h("label.field", h("span", label), control);
}

function resumeFields(job) {
  const escalated = job.tenants.filter((tenant) => tenant.status === "escalated");
  const isBatchSpent = job.spent_cap === "batch_dollars";
  const spent = job.reason_code === "budget" && !isBatchSpent ? (CAP_UNITS[job.spent_cap] ?? "dollars") : null;
  const cap = (unit, placeholder) => field(`New cap in ${unit}, in all`,
    h("input", { name: `max_${unit}`, type: "number", min: 0, step: "any", placeholder, required: unit === spent }),
  );
  const options = escalated.map(({ role }) => h("option", { value: role }, role));
  const isAsked = job.cause === "gave_up";
  const check = job.baseline ? `Now ${job.baseline.command}` : "Optional";
  return [
    isAsked && h("p.words.note", { tabindex: 0 }, job.reason),
    field(isAsked ? "Your answer" : "Hint for the tenants that continue",
      h("textarea", { name: "hint", rows: 3, placeholder: "Optional", autofocus: true }),
    ),
    field("Corrected check", h("input.mono", { name: "verify", placeholder: check, spellcheck: "false" })),
    escalated.length > 1 && field("Retry", h("select", { name: "role" }, h("option", { value: "" }, "All"), options)),
    cap("dollars", job.max_dollars ? `Now ${job.max_dollars}` : "Now none"),
    spent && spent !== "dollars" && cap(spent),
    isBatchSpent && field("New cap in dollars, for its whole batch",
      h("input", { name: "batch_dollars", type: "number", min: 0, step: "any", required: true }),
    ),
  ];
}

function resumption(given) {
  const body = { budget: {} };
  for (const [name, value] of given) {
    if (!value.trim()) continue;
    if (name.startsWith("max_")) body.budget[name] = Number(value);
    else body[name] = name === "batch_dollars" ? Number(value) : value;
  }
  return body;
}

function ask({ title, text, fields, verb, tone = "primary", confirmed }) {
  const dialog = document.getElementById("dialog");
  const onsubmit = async (event) => {
    event.preventDefault();
    show({ isBusy: true });
    await confirmed(new FormData(event.target)).then(() => dialog.close(), (error) => show({ error }));
  };
  const show = ({ isBusy, error }) => render(dialog,
    h("form", { onsubmit },
      h("h2", { id: "dialog-title" }, title),
      h("p.muted", text),
      fields,
      error && h("p.problem", { role: "alert" }, error.message),
      h("footer",
        h("button", { type: "button", onclick: () => dialog.close() }, "Back"),
        h("button", { class: tone, disabled: isBusy }, verb),
      ),
    ),
  );
  // It is emptied first, so that nothing typed in the last one is left.
  render(dialog);
  show({});
  dialog.showModal();
}

/** The draft is kept by role, so that it is still there after a refusal or a look at another view. */
function tellForm(role, tell) {
  const key = `tell ${role}`;
  const { draft = "", isBusy, error, isSent } = chosen(key, {});
  const onsubmit = async (event) => {
    event.preventDefault();
    if (isBusy) return;
    const box = event.target.elements.text;
    choose(key, { draft, isBusy: true });
    try {
      await tell(box.value);
      box.value = "";
      choose(key, { isSent: true });
    } catch (error) {
      choose(key, { draft, error });
    }
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  };
  const oninput = (event) => choose(key, { draft: event.target.value });
  const after = (box) => (box.value ||= draft);
  const placeholder = `Tell ${role} something. It reads this at its next step.`;
  return h("form.tell", { key, onsubmit },
    h("textarea", { name: "text", rows: 1, required: true, placeholder, "aria-label": "Message", onkeydown, oninput, after }),
    h("button.primary", { disabled: isBusy }, "Tell"),
    error && h("p.problem", { role: "alert" }, error.message),
    isSent && h("p.muted", { role: "status" }, "Sent. It shows above once the tenant has read it."),
  );
}
