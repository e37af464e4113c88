// @ts-check
// Builds and updates elements. A string only ever becomes a text node.

/** @typedef {Record<string, string | number | boolean | ((event: any) => unknown)>} Attributes A function listens for the event of that name. */
/** @typedef {Node | string | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name, value);
    else if (value !== false) element.setAttribute(name, value === true ? '' : String(value));
  }
  element.append(...children.filter((child) => child !== false));
  return element;
}

/**
 * Leaves unchanged text alone, and with it the user's selection.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Sets the commands that a message quotes in backticks as code. @param {string} message */
export function prose(message) {
  return message.split(/`([^`]+)`/).map((part, i) => (i % 2 ? html('code', {}, part) : part));
}

/**
 * @param {string} title
 * @param {Attributes} attributes
 * @param {Child[]} besideTitle
 * @param {Child[]} children
 */
export function card(title, attributes, besideTitle, ...children) {
  return html('section', { class: 'card', 'aria-label': title, ...attributes }, html('header', {}, html('h2', {}, title), ...besideTitle), ...children);
}

/**
 * Returns a function that makes parent's children match a list. An item keeps its element for as long as its key is
 * there. If the focus was in one that goes, it moves to parent.
 * @template T
 * @template {HTMLElement} E
 * @param {HTMLElement} parent
 * @param {{key: (item: T) => string, create: (item: T) => E, update?: (element: E, item: T) => void}} rows
 * @returns {(items: T[]) => void}
 */
export function keyedList(parent, { key, create, update }) {
  if (!parent.hasAttribute('tabindex')) parent.tabIndex = -1;
  /** @type {Map<string, E>} */
  let shown = new Map();
  return (items) => {
    const focused = parent.contains(document.activeElement) ? /** @type {HTMLElement} */ (document.activeElement) : null;
    /** @type {Map<string, E>} */
    const wanted = new Map();
    for (const item of items) {
      const id = key(item);
      const element = shown.get(id) ?? create(item);
      update?.(element, item);
      wanted.set(id, element);
    }
    for (const [id, element] of shown) if (!wanted.has(id)) element.remove();
    let next = parent.firstElementChild;
    for (const element of wanted.values()) {
      if (element === next) next = element.nextElementSibling;
      else parent.insertBefore(element, next);
    }
    shown = wanted;
    if (focused && document.activeElement !== focused) (focused.isConnected ? focused : parent).focus({ preventScroll: true });
  };
}
