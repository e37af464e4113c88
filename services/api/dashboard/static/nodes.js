// @ts-check
// The grid with its legend.

import { card, html, setText } from './dom.js';
import { count, words } from './format.js';
import { describeNode, nodeGrid } from './node_grid.js';
import { paint, phases } from './phases.js';

/** @import {GroupNode} from './types.js' */

const hint = 'Oldest first. Choose one to see why.';

/** @param {(node: string) => void} select */
export function nodesCard(select) {
  /** @type {GroupNode[] | null} */
  let counted = null;
  const pointed = html('span', { class: 'pointed muted small' }, hint);
  const grid = nodeGrid(select, (node) => setText(pointed, node ? describeNode(node) : hint));
  const legend = html('ul', { class: 'legend small', 'aria-label': 'Legend' });
  const empty = html('p', { class: 'muted' }, 'Loading…');
  return {
    element: card('Nodes', {}, [pointed], empty, grid.element, legend),
    focus: grid.focus,
    /**
     * @param {GroupNode[] | null} nodes Null until they are known.
     * @param {number} target The group's size, which is steadier than the number of nodes.
     * @param {string} selected
     */
    show(nodes, target, selected) {
      if (!nodes) return;
      const size = Math.max(target, nodes.length / 2);
      legend.dataset.scale = size <= 100 ? 'large' : size <= 600 ? 'medium' : 'small';
      grid.show(nodes, legend.dataset.scale, selected);
      if (nodes === counted) return;
      counted = nodes;
      setText(empty, 'No nodes.');
      empty.hidden = nodes.length > 0;
      legend.replaceChildren(...legendOf(nodes));
    },
  };
}

/** Returns an entry for each look that some node has. @param {GroupNode[]} nodes */
function legendOf(nodes) {
  const order = Object.keys(phases);
  return [...Map.groupBy(nodes, (node) => `${node.phase} ${node.revision} ${node.outdated}`).values()]
    .sort(([a], [b]) => order.indexOf(a.phase) - order.indexOf(b.phase) || Number(b.revision) - Number(a.revision))
    .map(({ 0: node, length }) => html('li', {},
      paint(html('span', { class: 'cell', 'aria-hidden': 'true' }), node),
      html('strong', {}, count(length)),
      ` ${words(node.phase).toLowerCase()} `,
      html('span', { class: 'muted' }, `r${node.revision}${node.outdated ? ', outdated' : ''}`)));
}
