// The report: the dashboard's views, drawn from the data in the page itself.

import { load, onMove, state } from "./app.js";

const report = JSON.parse(document.getElementById("data").textContent);
const transcripts = new Map(Object.entries(report.transcripts));

const source = {
  read: async (job, view) => report[view],
  transcript: async (job, role) => transcripts.get(role) ?? [],
};

state.onlyJob = report.overview.result.id;
onMove((signal) => load(source, signal));
