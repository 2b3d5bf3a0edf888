// The dashboard: reads what is on screen again whenever the job changes.
//
// Each reading stands alone, so after a lost connection or a restart of the daemon the next one simply catches up.

import { Refusal, api, pause } from "./api.js";
import { load, onMove, state } from "./app.js";
import { readImagesFrom } from "./images.js";
import { redraw } from "./screen.js";
import { steeringOf } from "./steering.js";

const MIN_REST = 250;
const RETRY = 1000;
const UNREACHABLE = "the dashboard's server does not answer: run landlordctl web, and open the address that it prints";

async function keepFresh(signal) {
  while (!signal.aborted) {
    try {
      const began = performance.now();
      await load(api, signal);
      // The longer a reading takes, the rarer they are, so a huge job costs the daemon no more than a small one.
      await pause(Math.max(MIN_REST, Math.min(3 * (performance.now() - began), 5000)));
      await (state.job ? api.nextChange(state.job, signal) : pause(RETRY));
    } catch (error) {
      if (signal.aborted) return;
      state.trouble = error instanceof Refusal ? error : await lostLink();
      redraw();
      await pause(RETRY);
    }
    if (document.hidden) await new Promise((resolve) => addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/** A cut answer looks the same whichever end went away. */
function lostLink() {
  const unreachable = (error) => (error instanceof Refusal ? error : { code: "unavailable", message: UNREACHABLE });
  return api.jobs().then(() => null, unreachable);
}

readImagesFrom(api);
const refresh = onMove(keepFresh);
state.steering = steeringOf(api, refresh);
