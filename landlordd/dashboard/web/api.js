// The daemon's API, reached through `landlordctl web`.

const token = new URLSearchParams(location.search).get("token");
const LONGEST_WAIT = 2000;

export class Refusal extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

async function request(path, query = {}, options = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(`/v1/jobs${path}?${given}`, { ...options, headers });
  if (!response.ok) throw new Refusal((await response.json()).error);
  return response;
}

function below(job, name) {
  return `/${encodeURIComponent(job)}/${name}`;
}

function messagesIn(stream) {
  return stream.split("\n").filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6)));
}

export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

export const api = {
  jobs: async () => (await request("", { limit: 1000 })).json(),

  read: async (job, view, role) => (await request(below(job, view), { role })).json(),

  image: async (job, id) => (await request(below(job, "image"), { id })).json(),

  async transcript(job, role, after) {
    return messagesIn(await (await request(below(job, "transcript"), { role, after })).text()).flat();
  },

  act: (job, action, body = {}) => request(below(job, action), {}, { method: "POST", body: JSON.stringify(body) }),

  /**
   * Resolves at the job's next event. Costs and replies come with none, so a job that runs is never left for long.
   * No stream stays open either: a browser gives all tabs together six connections.
   */
  async nextChange(job, signal) {
    const done = new AbortController();
    const listen = async () => {
      const query = { after: job.last_seq, follow: !job.ended };
      const response = await request(below(job.id, "events"), query, { signal: done.signal });
      return (await response.body.getReader().read()).value;
    };
    try {
      if (!job.ended) await Promise.race([listen(), pause(LONGEST_WAIT)]);
      // One that has ended can still be resumed from elsewhere.
      else while (!signal.aborted && !(await listen())) await pause(LONGEST_WAIT);
    } finally {
      done.abort();
    }
  },
};
