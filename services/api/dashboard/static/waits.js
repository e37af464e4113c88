// @ts-check
// What a group or a node is waiting for.

import { card, html, keyedList, prose } from './dom.js';
import { time } from './format.js';

/** @import {Wait} from './types.js' */

/** @param {(node: string) => void} [select] Makes a wait's node a button. */
export function waitList(select) {
  const element = html('div', { class: 'waits' });
  const show = keyedList(element, {
    key: waitsTitle,
    create(waits) {
      const list = html('ul');
      const showWaits = keyedList(list, {
        key: (/** @type {Wait[]} */ [wait]) => wording(wait),
        create: ([wait]) => waitItem(wait, select),
        update: (item, alike) => item.showNodes(alike.map((wait) => wait.node).filter((node) => select && node)),
      });
      return Object.assign(html('div', { 'data-tone': waits.some(needsPerson) ? 'old' : 'idle' }, html('h3', {}, waitsTitle(waits)), list), { showWaits });
    },
    update: (kind, waits) => kind.showWaits([...Map.groupBy(waits, wording).values()]),
  });
  return { element, show: (/** @type {Wait[]} */ waits) => show([...Map.groupBy(waits, (wait) => wait.code).values()]) };
}

/** @param {Wait} wait */
const needsPerson = (wait) => wait.severity === 'NEEDS_PERSON';

/** Names the first wait that needs a person, or else the first. @param {Wait[]} waits */
export const waitsTitle = (waits) => (waits.some(needsPerson) ? `${waits.find(needsPerson)?.code} · needs a person` : (waits[0]?.code ?? ''));

/** @param {Wait} wait */
function wording({ message, until, deadline_action, no_deadline_note }) {
  const deadline = until ? `${deadline_action} at ${time(until)}` : no_deadline_note;
  return deadline ? `${message} (${deadline})` : message;
}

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
