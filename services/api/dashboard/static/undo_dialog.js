// @ts-check
// Says what an undo will do, and asks.

import { html } from './dom.js';
import { percentOrCount, plural } from './format.js';

/** @import {Group, Revision, RevisionSummary} from './types.js' */

export function undoDialog() {
  const element = html('dialog', { class: 'card', 'aria-labelledby': 'undo-title' });
  return {
    element,
    /**
     * @param {Group} group
     * @param {RevisionSummary[]} revisions At least two, the current one last.
     * @returns {Promise<boolean>}
     */
    ask({ metadata, status }, revisions) {
      const [target, current] = revisions.slice(-2).map((item) => item.revision);
      const replaced = Number(revisions.at(-2)?.replaced_node_count);
      const budget = `a surge of ${percentOrCount(status.strategy?.max_surge)} and ${percentOrCount(status.strategy?.max_unavailable)} unavailable`;
      element.replaceChildren(html('div', { class: 'stack' },
        html('h2', { id: 'undo-title' }, `Take ${metadata.name} back to revision ${target.number}?`),
        html('p', {}, replaced
          ? `Drover will drain and replace every node that it would not make, within ${budget}. That is ${plural(replaced, 'node')} now.`
          : `Revision ${target.number} makes nodes like the present ones, so none will be replaced.`),
        status.paused && replaced > 0 && html('p', {}, 'The rollout is paused, so that starts once you resume it.'),
        differences(current, target),
        html('p', { class: 'muted small' }, 'The size, strategy, labels and taints stay as they are.'),
        html('div', { class: 'buttons' },
          html('button', { id: 'undo-cancel', autofocus: true, click: () => element.close() }, 'Cancel'),
          html('button', { id: 'undo-confirm', class: 'primary', click: () => element.close('undo') }, `Go back to revision ${target.number}`))));
      element.returnValue = '';
      element.showModal();
      return new Promise((resolve) => element.addEventListener('close', () => resolve(element.returnValue === 'undo'), { once: true }));
    },
  };
}

/**
 * @param {Revision} current
 * @param {Revision} target
 */
function differences(current, target) {
  const [from, to] = [current, target].map(({ version, zone, zones, template, image }) =>
    new Map(fieldsOf({ version, zones: zone || zones.join(', '), template, image: image && `${image.kubernetes_version}-nebius-node.${image.infra_version}` })));
  const changed = [...new Set([...from.keys(), ...to.keys()])].filter((field) => from.get(field) !== to.get(field));
  if (changed.length === 0) return html('p', {}, 'The two revisions show the same version, zones and template, as after a restart or a change of user data.');
  return html('table', { class: 'differences' },
    html('thead', {}, html('tr', {}, ...['Field', `Now (${current.number})`, `After (${target.number})`].map((name) => html('th', { scope: 'col' }, name)))),
    html('tbody', {}, ...changed.map((field) => html('tr', {},
      html('th', { scope: 'row' }, field), html('td', {}, from.get(field) || 'not set'), html('td', {}, to.get(field) || 'not set')))));
}

/**
 * @param {unknown} value
 * @param {string} [path]
 * @returns {[path: string, value: string][]}
 */
function fieldsOf(value, path = '') {
  if (typeof value !== 'object' || value === null) return value ? [[path, String(value)]] : [];
  const fields = Object.entries(value).flatMap(([name, inner]) => fieldsOf(inner, path ? `${path}.${name}` : name));
  // A message can count by being there, as template.preemptible does.
  return fields.length > 0 || Array.isArray(value) ? fields : [[path, 'set']];
}
