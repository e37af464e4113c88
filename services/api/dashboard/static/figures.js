// @ts-check
// A group's headline counts.

import { html, setText } from './dom.js';
import { costOf, count, percentOrCount } from './format.js';

/** @import {Group} from './types.js' */

/** @type {Record<string, (group: Group) => [value: string, note: string]>} */
const readings = {
  Ready: ({ status }) => [
    count(status.ready_node_count),
    `of ${count(status.target_node_count)} wanted${Number(status.held_back_node_count) ? `, ${count(status.held_back_node_count)} held back` : ''}`,
  ],
  Machines: ({ status, spec: { autoscaling } }) => [
    count(status.node_count),
    autoscaling ? `autoscaled, ${count(autoscaling.min_node_count)} to ${count(autoscaling.max_node_count)}` : `target fixed at ${count(status.target_node_count)}`,
  ],
  Outdated: ({ status }) => [count(status.outdated_node_count), `unlike revision ${status.revision}`],
  Budget: ({ status: { strategy } }) => [`+${percentOrCount(strategy?.max_surge)} / −${percentOrCount(strategy?.max_unavailable)}`, 'surge / unavailable'],
  Cost: ({ status: { cost, requested } }) => [costOf(cost), requested ? `${Math.round(requested.percent)}% requested` : ''],
  Revision: ({ status }) => [status.revision, status.version && `nodes run ${status.version}`],
};

export function figures() {
  const parts = Object.entries(readings).map(([label, read]) => ({
    label, read, value: html('dd', { id: label.toLowerCase(), class: 'value' }), note: html('dd', { class: 'muted small' }),
  }));
  return {
    element: html('dl', { class: 'card figures' }, ...parts.map(({ label, value, note }) => html('div', {}, html('dt', {}, label), value, note))),
    /** @param {Group} group */
    show(group) {
      for (const { read, value, note } of parts) {
        const [valueText, noteText] = read(group);
        setText(value, valueText);
        setText(note, noteText);
      }
    },
  };
}
