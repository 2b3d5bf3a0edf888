// Views describe the page with h(), and render() changes only what differs, so that focus, scrolling, selections
// and half-typed messages survive an update. Text enters the page here and nowhere else, always as text.

const SVG = "http://www.w3.org/2000/svg";
// Control characters but tab and newline, and the marks that reorder a line.
const ACTIVE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const childrenOf = new WeakMap();

/**
 * `selector` is "tag.class.class". Props are attributes, but for `key`, `style` (an object), event handlers and
 * `after`, which is called with the element once the page is up to date.
 */
export function h(selector, ...rest) {
  const props = rest[0]?.constructor === Object && !rest[0].tag ? rest.shift() : {};
  const [tag, ...classes] = selector.split(".");
  const names = [...classes, props.class].flat().filter(Boolean).join(" ");
  return { tag: tag || "div", props: { ...props, class: names || null }, children: flattened(rest) };
}

export function render(parent, ...children) {
  const hooks = [];
  patchChildren(parent, flattened(children), hooks);
  for (const hook of hooks) hook();
}

function flattened(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child.tag ? child : { tag: "#text", text: String(child) }));
}

function defused(text) {
  return text.replaceAll("\r\n", "\n").replace(ACTIVE, (found) => {
    const code = found.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

function patchChildren(parent, children, hooks) {
  const before = childrenOf.get(parent) ?? new Map();
  const after = byIdentity(children);
  for (const [identity, old] of before) if (!after.has(identity)) old.element.remove();
  let next = parent.firstChild;
  for (const [identity, node] of after) {
    const old = before.get(identity);
    node.element = old?.element ?? create(node, parent);
    if (node.tag !== "#text") patch(node, old?.props ?? {}, hooks);
    else if (node.text !== old?.text) node.element.data = defused(node.text);
    if (node.element === next) next = next.nextSibling;
    else parent.insertBefore(node.element, next);
  }
  childrenOf.set(parent, after);
}

function byIdentity(children) {
  const counts = new Map();
  return new Map(
    children.map((node) => {
      const name = `${node.tag} ${node.props?.key ?? ""}`;
      counts.set(name, (counts.get(name) ?? 0) + 1);
      return [`${counts.get(name)} ${name}`, node];
    }),
  );
}

function create({ tag }, parent) {
  if (tag === "#text") return document.createTextNode("");
  const isDrawing = tag === "svg" || parent.namespaceURI === SVG;
  return isDrawing ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function patch({ element, props, children }, old, hooks) {
  for (const name in { ...old, ...props }) {
    if (props[name] !== old[name]) setProp(element, name, props[name], old[name]);
  }
  // An empty element with a hook is the hook's to fill.
  if (children.length || !props.after) patchChildren(element, children, hooks);
  if (props.after) hooks.push(() => props.after(element));
}

function setProp(element, name, value, old) {
  if (name === "key" || name === "after") return;
  if (name === "style") {
    for (const property in { ...old, ...value }) element.style.setProperty(property, value?.[property] ?? null);
  } else if (name.startsWith("on")) element[name] = value;
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : defused(String(value)));
}
