// @ts-check
// Follows the groups of one cluster.

import { call, openStream } from './api.js';
import { keepFollowing, paced, sleep } from './connection.js';

/** @import {Group} from './types.js' */

const pollInterval = 3_000;

/**
 * @param {string} cluster
 * @param {boolean} streaming Whether to hold a connection. Otherwise it asks every few seconds.
 * @param {(groups: Group[]) => void} onChange Gets them by name.
 * @param {AbortSignal} signal
 */
export function followCluster(cluster, streaming, onChange, signal) {
  /** @type {Map<string, Group>} */
  let groups = new Map();
  const changed = paced(() => onChange([...groups.values()].sort((a, b) => a.metadata.name.localeCompare(b.metadata.name))), () => 250, signal);

  keepFollowing(async (attempt, answered) => {
    // A watch says nothing of a group that was deleted before it began, so a list follows its start.
    const changes = streaming && (await openStream('NodeGroupService/Watch', { parent_id: cluster }, attempt));
    groups = await listGroups(cluster, attempt);
    changed();
    if (!changes) {
      answered();
      return void (await sleep(pollInterval));
    }
    if (groups.size === 0) answered();
    for await (const { node_group: group, deleted } of changes) {
      answered();
      if (deleted) groups.delete(group.metadata.id);
      else groups.set(group.metadata.id, group);
      changed();
    }
  }, signal);
}

/**
 * @param {string} cluster
 * @param {AbortSignal} signal
 */
async function listGroups(cluster, signal) {
  /** @type {Map<string, Group>} */
  const groups = new Map();
  let pageToken = '';
  do {
    const page = await call('NodeGroupService/List', { parent_id: cluster, page_size: 1000, page_token: pageToken }, signal);
    for (const group of page.items) groups.set(group.metadata.id, group);
    pageToken = page.next_page_token;
  } while (pageToken);
  return groups;
}
