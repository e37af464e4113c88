// @ts-check
// Users' changes, numbered as the chart marks them.

import { card, html, keyedList } from './dom.js';
import { time } from './format.js';

/** @import {Point} from './types.js' */

const mostShown = 50;

/** @param {(version: number) => void} travel */
export function changesCard(travel) {
  const list = html('ol', { class: 'changes' });
  const show = keyedList(list, {
    key: (/** @type {{point: Point, number: number}} */ { point, number }) => `${number} ${point.version}`,
    create: ({ point, number }) => html('li', {},
      html('span', { class: 'number' }, String(number)),
      html('div', {},
        html('p', {}, point.summary),
        html('p', { class: 'muted small' }, momentButton(point, travel), ` by ${point.author}`))),
  });
  const element = card('Changes', { id: 'changes' }, [], list);
  return {
    element,
    /** @param {Point[]} points */
    show(points) {
      const changes = points.filter((point) => point.by_user).map((point, i) => ({ point, number: i + 1 }));
      element.hidden = changes.length === 0;
      show(changes.slice(-mostShown).reverse());
    },
  };
}

/**
 * Returns a commit's time, as a button that goes there.
 * @param {{time: string, version: string}} commit
 * @param {(version: number) => void} travel
 */
export function momentButton(commit, travel) {
  return html('button', { class: 'link', title: `Show the group as of ${commit.time}`, click: () => travel(Number(commit.version)) }, time(commit.time));
}
