// When the page is drawn, and the small choices that a reader makes on it: what is unfolded, filtered or pointed at.

import { render } from "./dom.js";

const choices = new Map();
let scene = () => null;
let isDue = false;

export function setScene(draw) {
  scene = draw;
  addEventListener("resize", redraw);
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    render(document.getElementById("app"), scene());
  });
}

export function chosen(key, otherwise) {
  return choices.has(key) ? choices.get(key) : otherwise;
}

export function choose(key, value) {
  choices.set(key, value);
  redraw();
}

export function forgetChoices() {
  choices.clear();
}
