// @ts-check
// How a node looks. Each phase has its own sign and an outdated node is striped or hollow, so colour is never the only clue.

/** @import {GroupNode} from './types.js' */

/** @type {Record<string, {sign: string, tone: string}>} In the legend's order. */
export const phases = {
  READY: { sign: '✓', tone: 'good' },
  REQUESTED: { sign: '○', tone: 'coming' },
  STARTING: { sign: '↑', tone: 'coming' },
  RESTARTING: { sign: '↻', tone: 'coming' },
  RETURNING: { sign: '←', tone: 'coming' },
  DRAINING: { sign: '↓', tone: 'leaving' },
  DELETING: { sign: '−', tone: 'idle' },
  RELEASING: { sign: '→', tone: 'idle' },
  HELD_BACK: { sign: '‖', tone: 'idle' },
  UNHEALTHY: { sign: '?', tone: 'bad' },
  NOT_READY: { sign: '!', tone: 'bad' },
  LOST: { sign: '×', tone: 'bad' },
};

/** @param {GroupNode} node */
export const toneOf = (node) => (node.phase === 'READY' && node.outdated ? 'old' : (phases[node.phase]?.tone ?? 'idle'));

/**
 * @param {HTMLElement} cell
 * @param {GroupNode} node
 */
export function paint(cell, node) {
  cell.dataset.tone = toneOf(node);
  cell.dataset.sign = phases[node.phase]?.sign ?? '·';
  cell.dataset.revision = node.revision;
  cell.classList.toggle('outdated', node.outdated);
  return cell;
}
