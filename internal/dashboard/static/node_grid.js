// @ts-check
// The nodes as a grid. The focus stays on the grid itself and a cursor moves inside it, so no update can take the focus away.

import { html, keyedList } from './dom.js';
import { words } from './format.js';
import { paint } from './phases.js';

/** @import {GroupNode} from './types.js' */

/** @param {GroupNode} node */
export const describeNode = (node) => `${node.name}: ${words(node.phase).toLowerCase()}, revision ${node.revision}${node.outdated ? ', outdated' : ''}`;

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
    keydown, click, focus: pointAtCursor, blur: pointAtCursor, mouseleave: pointAtCursor,
    mouseover: (event) => onPoint(nodes[indexOf(event.target)]),
  });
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

  /** @param {number} index */
  function moveCursor(index) {
    cursor = Math.max(0, Math.min(index, nodes.length - 1));
    const cell = element.children.item(cursor);
    if (cell?.classList.contains('cursor')) return cell;
    element.querySelector('.cursor')?.classList.remove('cursor');
    cell?.classList.add('cursor');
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
    element,
    /**
     * @param {GroupNode[]} shown
     * @param {number} target The group's size, which is steadier than the number of nodes.
     * @param {string} name The selected node.
     */
    show(shown, target, name) {
      const size = Math.max(target, shown.length / 2);
      const scale = size <= 100 ? 'large' : size <= 600 ? 'medium' : 'small';
      if (element.dataset.scale !== scale) element.dataset.scale = scale;
      if (shown === nodes && name === selected) return;
      const followed = name && name !== selected ? name : nodes[cursor]?.name;
      if (shown !== nodes) showCells(shown);
      [nodes, selected] = [shown, name];
      const index = nodes.findIndex((node) => node.name === followed);
      moveCursor(index < 0 ? cursor : index);
      element.querySelector('[aria-selected]')?.removeAttribute('aria-selected');
      document.getElementById(`node-${name}`)?.setAttribute('aria-selected', 'true');
      if (!element.matches(':hover')) pointAtCursor();
    },
  };
}
