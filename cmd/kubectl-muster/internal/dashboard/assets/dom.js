// Building and updating elements. Strings only ever become text nodes and attribute values, never markup.

/** Makes an element, as in h('a.name', {href}, 'text'). Children that are null, undefined, false or '' are left out. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (isPresent(value)) setAttribute(element, name, value);
  }
  element.append(...present(children));
  return element;
}

const isPresent = (value) => value !== null && value !== undefined && value !== false && value !== '';
const present = (children) => children.flat(Infinity).filter(isPresent);

function setAttribute(element, name, value) {
  // The content security policy forbids the style attribute, but not the style object.
  if (name === 'style') element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** Gives parent these children, and touches only what differs, so that focus, selection and scrolling outlast an update. */
export function patch(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : document.createTextNode(child)));
  wanted.forEach((next, i) => {
    const current = parent.childNodes[i];
    if (!current) parent.append(next);
    else if (current.nodeName !== next.nodeName) current.replaceWith(next);
    else if (!current.isEqualNode(next)) update(current, next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(current, next) {
  if (current.nodeType === Node.TEXT_NODE) {
    current.data = next.data;
    return;
  }
  // A canvas keeps the size that it was painted at, or the page would shrink for a moment and lose its place.
  for (const name of current.nodeName === 'CANVAS' ? [] : current.getAttributeNames()) {
    if (!next.hasAttribute(name)) current.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (current.getAttribute(name) !== value) setAttribute(current, name, value);
  }
  patch(current, [...next.childNodes]);
}

export const byId = (id) => document.getElementById(id);
