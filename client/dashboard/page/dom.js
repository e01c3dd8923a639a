// Views describe elements, and render() brings the page into line with them in place, so that the focus, a
// selection or an open menu survives each refresh. A string only ever becomes a text node or an attribute.

const drawn = new WeakMap(); // an element -> its latest description

// `name` is "tag.class.class". Among the properties, `key` identifies an element among its siblings, `style`
// is an object, and `click`, `change` and `submit` are handlers. Children may be nested arrays, with gaps.
export function h(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const {key, style = {}, click, change, submit, ...attributes} = properties || {};
  attributes.class = [...classes, attributes.class].filter(Boolean).join(" ") || false;
  return {tag, key, style, click, change, submit, attributes, children};
}

function create(view) {
  if (!view.tag) return document.createTextNode("");
  const element = document.createElement(view.tag);
  for (const type of ["click", "change"]) {
    if (view[type]) element.addEventListener(type, () => drawn.get(element)[type](element.value));
  }
  if (view.submit) {
    element.addEventListener("submit", (event) => {
      event.preventDefault();
      drawn.get(element).submit(element);
    });
  }
  return element;
}

function update(node, view) {
  if (!view.tag) {
    if (node.data !== String(view)) node.data = view;
    return;
  }
  const before = drawn.get(node) || {attributes: {}, style: {}};
  drawn.set(node, view);
  for (const name of Object.keys({...before.attributes, ...view.attributes})) {
    const wanted = view.attributes[name];
    if (wanted === before.attributes[name]) continue;
    if (wanted === false || wanted === null || wanted === undefined) node.removeAttribute(name);
    else node.setAttribute(name, wanted === true ? "" : wanted);
  }
  for (const name of Object.keys({...before.style, ...view.style})) {
    if (view.style[name] !== before.style[name]) node.style.setProperty(name, view.style[name] || "");
  }
  render(node, view.children);
  // A menu shows what is true, not what was asked for and refused.
  const {value} = view.attributes;
  if (view.tag === "select" && node.value !== String(value)) node.value = value;
}

function identity(view) {
  return view && view.tag ? [view.tag, view.key, Boolean(view.click), Boolean(view.change)].join() : "";
}

export function render(parent, children) {
  const views = [children].flat(Infinity).filter((view) => view || view === 0);
  const spare = new Map();
  for (const node of parent.childNodes) {
    const id = identity(drawn.get(node));
    spare.set(id, [...spare.get(id) || [], node]);
  }
  const nodes = views.map((view) => (spare.get(identity(view)) || []).shift() || create(view));
  for (const node of [...spare.values()].flat()) node.remove();
  const focused = document.activeElement;
  nodes.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] || null);
    update(node, views[i]);
  });
  if (focused !== document.activeElement && focused.isConnected) focused.focus({preventScroll: true});
}

// Text from a user or a server, whose direction marks must not reorder what stands beside it.
export const foreign = (text) => h("bdi", {}, text);

export const pill = (tone, text) => h(`span.pill.${tone}`, {}, text);

export const heading = (id, title, ...tools) =>
  h("div.heading", {}, h("h2", {id: `${id}-title`}, title), h("div.tools", {}, tools));

// `options` are pairs of a value and its text.
export function choice(label, options, properties) {
  const items = options.map(([value, text]) => h("option", {key: value, value}, text));
  return h("label.choice", {key: label}, label, h("select", properties, items));
}

// Pairs of a term and its value. One without a value is left out.
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  const items = known.map(([term, value]) => h("div", {key: term}, h("dt", {}, term), h("dd", {}, value)));
  return known.length > 0 && h("dl.facts", {}, items);
}

export const legend = (entries) =>
  h("span.legend", {}, entries.map(([kind, text]) => h("span", {}, h(`i.${kind}`), text)));

export const share = (part) => `${(100 * Math.min(Math.max(part || 0, 0), 1)).toFixed(3)}%`;
