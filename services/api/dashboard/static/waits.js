// @ts-check
// What a group or a node is waiting for.

import { card, html, keyedList, prose } from './dom.js';
import { capitalized, time, words } from './format.js';

/** @import {Wait} from './types.js' */

/** These pass by themselves. Any other may need a user. */
const routine = ['NodeStarting', 'NodeDraining', 'NodeLeaving', 'NodeReturning', 'NodeRestarting', 'NodeRelabeling', 'Scheduler'];

/** @param {(node: string) => void} [select] Makes a wait's node a button. */
export function waitList(select) {
  const element = html('div', { class: 'waits' });
  const show = keyedList(element, {
    key: (/** @type {Wait[]} */ [{ code }]) => code,
    create([{ code }]) {
      const list = html('ul');
      const showWaits = keyedList(list, {
        key: (/** @type {Wait[]} */ [wait]) => wording(wait),
        create: ([wait]) => waitItem(wait, select),
        update: (item, alike) => item.showNodes(alike.map((wait) => wait.node).filter((node) => select && node)),
      });
      return Object.assign(html('div', { 'data-tone': routine.includes(code) ? 'idle' : 'old' }, html('h3', {}, words(code)), list), { showWaits });
    },
    update: (kind, waits) => kind.showWaits([...Map.groupBy(waits, wording).values()]),
  });
  return { element, show: (/** @type {Wait[]} */ waits) => show([...Map.groupBy(waits, (wait) => wait.code).values()]) };
}

/** @param {Wait} wait */
const wording = ({ message, until }) => capitalized(message) + (until ? ` (until ${time(until)})` : '');

/**
 * Says once what several nodes wait for.
 * @param {Wait} wait
 * @param {(node: string) => void} [select]
 */
function waitItem(wait, select) {
  const nodes = html('div', { class: 'nodes' });
  const showNodes = keyedList(nodes, {
    key: (/** @type {string} */ node) => node,
    create: (node) => html('button', { class: 'link name', click: () => select?.(node) }, node),
  });
  return Object.assign(html('li', { class: 'small' }, html('p', { class: 'muted' }, ...prose(wording(wait))), nodes), { showNodes });
}

/** @param {(node: string) => void} select */
export function waitsCard(select) {
  const list = waitList(select);
  const nothing = html('p', { class: 'muted' }, 'Nothing.');
  return {
    element: card('Waiting for', { id: 'waits' }, [], list.element, nothing),
    /** @param {Wait[]} waits */
    show(waits) {
      list.show(waits);
      nothing.hidden = waits.length > 0;
    },
  };
}
