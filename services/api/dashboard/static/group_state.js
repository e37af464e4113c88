// @ts-check
// A group's state in a word.

import { setText } from './dom.js';

/** @import {Status} from './types.js' */

/**
 * @param {Status} status
 * @returns {[word: string, tone: string]}
 */
function stateOf(status) {
  const outdated = Number(status.outdated_node_count) > 0;
  if (status.state === 'DELETING') return ['Deleting', 'leaving'];
  if (status.halt) return ['Halted', 'bad'];
  if (status.frozen) return ['Frozen', 'old'];
  if (status.paused) return ['Paused', 'old'];
  if (outdated && status.waiting_for.some((wait) => wait.code === 'MaintenanceWindow')) return ['Scheduled', 'idle'];
  if (status.state === 'PROVISIONING') return ['Provisioning', 'coming'];
  if (status.reconciling) return [outdated ? 'Rolling out' : 'Changing', 'coming'];
  if (Number(status.ready_node_count) + Number(status.held_back_node_count) < Number(status.target_node_count)) return ['Degraded', 'bad'];
  if (Number(status.stale_metadata_node_count) > 0) return ['Old labels', 'old'];
  return ['Up to date', 'good'];
}

/**
 * @param {HTMLElement} badge
 * @param {Status} status
 * @param {boolean} deleted
 */
export function showState(badge, status, deleted) {
  const [word, tone] = deleted ? ['Deleted', 'idle'] : stateOf(status);
  setText(badge, word);
  badge.dataset.tone = tone;
}
