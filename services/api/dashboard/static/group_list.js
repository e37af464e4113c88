// @ts-check
// The first page: each cluster's groups.

import { followCluster } from './cluster_feed.js';
import { card, html, keyedList, prose, setText } from './dom.js';
import { costOf, count, plural } from './format.js';
import { showState } from './group_state.js';
import { linkTo } from './route.js';
import { waitsTitle } from './waits.js';

/** @import {Group, ServerInfo} from './types.js' */

/** Over HTTP/1 a browser has six connections to a host, and other calls need some. */
const mostStreams = 3;

/**
 * @param {ServerInfo} server
 * @param {AbortSignal} signal
 */
export function groupList(server, signal) {
  return html('div', { class: 'stack' },
    html('h1', {}, 'Node groups'),
    server.clusters.length === 0 && html('p', { class: 'card muted' }, 'Your token is for none of the clusters of this server.'),
    ...server.clusters.map((cluster, i) => clusterCard(cluster, i < mostStreams, signal)),
    html('p', { class: 'muted small' }, `Drover ${server.version}`));
}

/**
 * @param {string} cluster
 * @param {boolean} streaming
 * @param {AbortSignal} signal
 */
function clusterCard(cluster, streaming, signal) {
  const totals = html('span', { class: 'muted' }, 'Loading…');
  const rows = html('tbody');
  const showRows = keyedList(rows, { key: (/** @type {Group} */ group) => group.metadata.id, create: groupRow, update: (row, group) => row.show(group) });
  const headings = ['Group', 'State', 'Ready', 'Machines', 'Outdated', 'Cost', 'Version'].map((name) => html('th', { scope: 'col', class: name.toLowerCase() }, name));
  const table = html('table', { class: 'groups', hidden: true }, html('thead', {}, html('tr', {}, ...headings)), rows);
  const empty = html('p', { class: 'muted', hidden: true }, ...prose('No groups yet. `drover apply -f FILE` creates one, and it appears here.'));

  followCluster(cluster, streaming, (groups) => {
    const machines = groups.reduce((sum, group) => sum + Number(group.status.node_count), 0);
    setText(totals, `${plural(groups.length, 'group')}, ${plural(machines, 'machine')}`);
    table.hidden = groups.length === 0;
    empty.hidden = groups.length > 0;
    showRows(groups);
  }, signal);
  return card(`Cluster ${cluster}`, {}, [totals], table, empty);
}

/** @param {Group} first */
function groupRow({ metadata }) {
  const description = html('div', { class: 'description muted small' });
  const badge = html('span', { class: 'badge' });
  const wait = html('div', { class: 'muted small' });
  const ready = html('span');
  const filled = html('span');
  const [machines, outdated, cost, version] = ['machines', 'outdated', 'cost', 'version'].map((name) => html('td', { class: name }));
  const row = html('tr', {},
    html('th', { scope: 'row' }, html('a', { href: linkTo({ group: metadata.id }) }, metadata.name), description),
    html('td', {}, badge, wait),
    html('td', { class: 'ready' }, ready, html('div', { class: 'meter' }, filled)),
    machines, outdated, cost, version);

  /** @param {Group} group */
  function show({ spec, status }) {
    setText(description, spec.description);
    showState(badge, status, false);
    setText(wait, waitsTitle(status.waiting_for));
    setText(ready, `${count(status.ready_node_count)} of ${count(status.target_node_count)}`);
    filled.style.width = `${Math.min(100, (100 * Number(status.ready_node_count)) / Math.max(1, Number(status.target_node_count)))}%`;
    setText(machines, count(status.node_count));
    setText(outdated, count(status.outdated_node_count));
    outdated.classList.toggle('muted', Number(status.outdated_node_count) === 0);
    setText(cost, costOf(status.cost));
    setText(version, status.version);
  }
  return Object.assign(row, { show });
}
