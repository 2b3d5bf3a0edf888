// Line drawings on a grid of 16. Each state has a shape of its own, so that colour is never the only sign.

import { h } from "./dom.js";

const RING = "M14.25 8a6.25 6.25 0 1 1-12.5 0 6.25 6.25 0 0 1 12.5 0";
const PATHS = {
  good: `${RING}M5.4 8.2l1.8 1.8 3.4-3.7`,
  bad: `${RING}M5.9 5.9l4.2 4.2m0-4.2-4.2 4.2`,
  busy: "M14.25 8A6.25 6.25 0 1 1 8 1.75",
  warn: "M8 2.2 14.4 13.4H1.6zM8 6.6v3M8 11.5v.01",
  ask: `${RING}M6.5 6v4m3-4v4`,
  off: `${RING}M5.5 8h5`,
  idle: RING,
  chevron: "m6 4 4 4-4 4",
  down: "M8 3v10m-4-4 4 4 4-4",
  home: "M2.75 13.25V6.9L8 2.5l5.25 4.4v6.35h-3.5V9.5h-3.5v3.75z",
  theme: `${RING}M8 1.75v12.5M8 5.5l3-2.9M8 9l5-4.7M8 12.4l6-5.6`,
  globe: `${RING}M1.75 8h12.5M8 1.75c-3.3 3.4-3.3 9.1 0 12.5 3.3-3.4 3.3-9.1 0-12.5`,
};

export function icon(name) {
  return h("svg.icon", { class: name, viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
}
