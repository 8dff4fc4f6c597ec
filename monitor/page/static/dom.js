// Building and updating elements. Strings only ever become text nodes.

/** `h("a.big", { href }, ...children)`. What is null, undefined or false is left out. */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const { style = {}, ...attributes } = content[0]?.constructor === Object ? content.shift() : {};
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (isShown(value)) element.setAttribute(name, value);
  }
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  element.append(...content.flat(Infinity).filter(isShown));
  return element;
}

/** Gives `parent` these children, touching only what differs, so that focus and selections survive. */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.getAttribute("href");
  patchChildren(parent, h("div", children));
  if (focused && document.activeElement.getAttribute("href") !== focused) {
    [...parent.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
  }
}

function isShown(value) {
  return value != null && value !== false;
}

function patchChildren(present, wanted) {
  const children = [...wanted.childNodes];
  while (present.childNodes.length > children.length) present.lastChild.remove();
  children.forEach((child, place) => {
    const old = present.childNodes[place];
    if (!old) present.append(child);
    else if (!old.isEqualNode(child)) patch(old, child);
  });
}

function patch(present, wanted) {
  if (present.nodeName !== wanted.nodeName || !wanted.attributes) return present.replaceWith(wanted);
  for (const name of present.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) present.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    // The content policy forbids setting a style as an attribute.
    if (name === "style") present.style.cssText = value;
    else present.setAttribute(name, value);
  }
  patchChildren(present, wanted);
}
