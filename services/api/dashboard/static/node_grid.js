// @ts-check
// The nodes as a grid. The focus stays on the grid itself and a cursor moves inside it, so no update can take the focus away.

import { html, keyedList } from './dom.js';
import { machineOf, words } from './format.js';
import { paint } from './phases.js';

/** @import {GroupNode} from './types.js' */

/** @param {GroupNode} node */
export const describeNode = (node) => `${node.name}: ${words(node.phase).toLowerCase()}, revision ${node.revision}${node.outdated ? ', outdated' : ''}, ${machineOf(node.offering)}`;

/**
 * @param {(node: string) => void} select
 * @param {(node: GroupNode | undefined) => void} onPoint Gets the node under the mouse or the cursor.
 */
export function nodeGrid(select, onPoint) {
  /** @type {GroupNode[]} */
  let nodes = [];
  let [cursor, selected] = [0, ''];
  /** @type {HTMLElement} */
  const element = html('div', {
    id: 'grid', class: 'grid', role: 'listbox', tabindex: 0, 'aria-label': 'Nodes, oldest first',
    keydown, click, focus: pointAtCursor, blur: pointAtCursor, mouseleave: () => hover(null), mouseover: (event) => hover(event.target),
  });
  // The rings lie over the grid, because a change to one cell has the browser go over all of them again.
  const [cursorRing, hoverRing] = ['cursor', 'hover'].map((name) => html('div', { class: `ring ${name}`, hidden: true }));
  new ResizeObserver(() => moveCursor(cursor)).observe(element);
  const showCells = keyedList(element, {
    key: (/** @type {GroupNode} */ node) => node.name,
    create: (node) => Object.assign(html('div', { id: `node-${node.name}`, class: 'cell', role: 'option' }), { look: '' }),
    update(cell, node) {
      const look = `${node.phase} ${node.revision} ${node.outdated}`;
      if (cell.look === look) return;
      cell.look = look;
      paint(cell, node).ariaLabel = describeNode(node);
    },
  });
  const indexOf = (/** @type {Element} */ cell) => Array.prototype.indexOf.call(element.children, cell);

  function pointAtCursor() {
    onPoint(element.matches(':focus-visible') ? nodes[cursor] : undefined);
  }

  /** @param {Element | null} target */
  function hover(target) {
    const node = target && nodes[indexOf(target)];
    surround(hoverRing, node ? target : null);
    if (node) onPoint(node);
    else pointAtCursor();
  }

  /** @param {number} index */
  function moveCursor(index) {
    cursor = Math.max(0, Math.min(index, nodes.length - 1));
    const cell = element.children.item(cursor);
    surround(cursorRing, cell);
    if (cell) element.setAttribute('aria-activedescendant', cell.id);
    else element.removeAttribute('aria-activedescendant');
    return cell;
  }

  /** @param {{target: Element}} event */
  function click({ target }) {
    const index = indexOf(target);
    if (index < 0) return;
    moveCursor(index);
    select(nodes[index].name);
  }

  /** @param {KeyboardEvent} event */
  function keydown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || nodes.length === 0) return;
    const row = getComputedStyle(element).gridTemplateColumns.split(' ').length;
    /** @type {Record<string, number>} */
    const moves = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -row, ArrowDown: row, PageUp: -10 * row, PageDown: 10 * row, Home: -nodes.length, End: nodes.length };
    if (event.key in moves) moveCursor(cursor + moves[event.key])?.scrollIntoView({ block: 'nearest' });
    else if (event.key === 'Enter' || event.key === ' ') select(nodes[cursor].name);
    else return;
    event.preventDefault();
    pointAtCursor();
  }

  return {
    element: html('div', { class: 'grid-frame' }, element, cursorRing, hoverRing),
    focus: () => element.focus(),
    /**
     * @param {GroupNode[]} shown
     * @param {string} scale
     * @param {string} name The selected node.
     */
    show(shown, scale, name) {
      if (element.dataset.scale !== scale) element.dataset.scale = scale;
      if (shown === nodes && name === selected) return;
      const followed = name && name !== selected ? name : nodes[cursor]?.name;
      if (shown !== nodes) showCells(shown);
      [nodes, selected] = [shown, name];
      const index = nodes.findIndex((node) => node.name === followed);
      element.querySelector('[aria-selected]')?.removeAttribute('aria-selected');
      document.getElementById(`node-${name}`)?.setAttribute('aria-selected', 'true');
      moveCursor(index < 0 ? cursor : index);
      hover(element.querySelector(':hover'));
    },
  };
}

/**
 * @param {HTMLElement} ring
 * @param {Element | null} cell
 */
function surround(ring, cell) {
  ring.hidden = !cell;
  if (!(cell instanceof HTMLElement)) return;
  Object.assign(ring.style, { translate: `${cell.offsetLeft}px ${cell.offsetTop}px`, width: `${cell.offsetWidth}px`, height: `${cell.offsetHeight}px` });
}
