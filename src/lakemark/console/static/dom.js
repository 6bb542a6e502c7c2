// Building and updating elements. Text only ever becomes a text node, so no data can turn into markup.

const SVG_TAGS = new Set(["svg", "g", "path", "rect", "line", "text", "title"]);
const PROPERTIES = new Set(["value", "checked"]);

/** `h("a.button", {href, onclick}, "text", [more])`. Absent and false children and attributes are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const settings = rest[0]?.constructor === Object ? rest.shift() : {};
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.append(...nodes(rest));
  element.properties = {};
  const names = [...classes, settings.class].filter(Boolean).join(" ");
  for (const [name, value] of Object.entries({ ...settings, class: names || null })) {
    if (name.startsWith("on") || PROPERTIES.has(name)) element.properties[name] = element[name] = value;
    else if (isGiven(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

/** Make `parent` hold `children`, keeping the nodes that stay, and with them focus, selection and scrolling. */
export function patch(parent, children) {
  const wanted = nodes([children]);
  const present = [...parent.childNodes];
  wanted.forEach((node, index) => {
    const old = present[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName || old.id !== node.id) old.replaceWith(node);
    else if (old instanceof Element) update(old, node);
    else if (old.data !== node.data) old.data = node.data;
  });
  for (const old of present.slice(wanted.length)) old.remove();
}

function update(old, node) {
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patch(old, [...node.childNodes]);
  for (const name of Object.keys({ ...old.properties, ...node.properties })) {
    const value = node.properties[name] ?? null;
    const isBeingTyped = name === "value" && old === document.activeElement && old.tagName !== "SELECT";
    if (old[name] !== value && !isBeingTyped) old[name] = value;
  }
  old.properties = node.properties;
}

function isGiven(value) {
  return value !== null && value !== undefined && value !== false;
}

// An absent child leaves an empty text, so that its neighbours keep their places when it comes and goes.
function nodes(children) {
  return children
    .flat(Infinity)
    .map((child) => (child instanceof Node ? child : new Text(isGiven(child) ? child : "")));
}
