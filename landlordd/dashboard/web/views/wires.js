// The lines between the graph's cards. The style sheet places the cards, and these are drawn to wherever they are.

import { h, render } from "../dom.js";

/** Goes last in the element that holds the slots. An edge has `through`, the ids of slots, and maybe a `class`. */
export function wires(ids, edges, { downward = false } = {}) {
  const after = (svg) => {
    if (!edges.length) return render(svg);
    const slots = svg.parentNode.querySelectorAll(".slot");
    const slotOf = new Map(ids.map((id, index) => [id, slots[index]]));
    const origin = svg.getBoundingClientRect();
    const boxOf = (id) => {
      const { x, y, width, height } = slotOf.get(id).getBoundingClientRect();
      return { x: x - origin.x, y: y - origin.y, width, height };
    };
    const draw = downward ? fall : flow;
    render(svg, edges.map((edge) => h("path", { class: edge.class, d: draw(edge.through.map(boxOf)) })));
  };
  return h("svg.wires", { "aria-hidden": "true", after });
}

function flow([first, ...rest]) {
  let [x, y] = [first.x + first.width, first.y + first.height / 2];
  let path = `M${x} ${y}`;
  for (const box of rest) {
    const [middle, level] = [(x + box.x) / 2, box.y + box.height / 2];
    path += `C${middle} ${y} ${middle} ${level} ${box.x - 2} ${level}`;
    [x, y] = [box.x + box.width, level];
    path += box === rest.at(-1) ? "m-5-4 5 4-5 4" : `H${x}`;
  }
  return path;
}

function fall([from, to]) {
  const [x, y, endX, endY] = [from.x + from.width / 2, from.y + from.height, to.x + to.width / 2, to.y - 1];
  return `M${x} ${y}C${x} ${(y + endY) / 2} ${endX} ${(y + endY) / 2} ${endX} ${endY}m-4-5 4 5 4-5`;
}
