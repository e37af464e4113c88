// @ts-check
// Draws the counts within the budget's band. Each commit is one step wide, so a quiet month takes no room from a rollout.

import { svg } from './dom.js';
import { count, time } from './format.js';

/** @import {Point} from './types.js' */
/** @typedef {'node_count' | 'ready_node_count' | 'outdated_node_count' | 'least_available' | 'most_nodes'} Measure */

// history.css lines the slider up with left and right.
const [height, top, bottom, left, right] = [190, 28, 22, 44, 12];
const [markWidth, timeLabelWidth] = [19, 150];

/**
 * @param {Point[]} points At least one.
 * @param {number} width
 * @param {number | null} at The version to put the cursor on.
 */
export function drawChart(points, width, at) {
  const [first, last] = [Number(points[0].version), Number(points[points.length - 1].version)];
  const most = Math.max(1, ...points.map((point) => Math.max(Number(point.most_nodes), Number(point.node_count))));
  const x = (/** @type {string | number} */ version) => left + (width - left - right) * (last > first ? (Number(version) - first) / (last - first) : 1);
  const y = (/** @type {string | number} */ value) => height - bottom - ((height - top - bottom) * Math.max(0, Number(value))) / most;
  const corners = (/** @type {Measure} */ measure) =>
    points.flatMap((point, i) => [point, points[i + 1] ?? point].map(({ version }) => `${x(version).toFixed(1)},${y(point[measure]).toFixed(1)}`));
  const line = (/** @type {Measure} */ measure, /** @type {string} */ name) => svg('polyline', { class: `line ${name}`, points: corners(measure).join(' ') });

  return svg('svg', { width, height, role: 'img', 'aria-label': `Ready and outdated nodes within the budget, from ${time(points[0].time)}. The slider reads out each step.` },
    ...roundValues(most).flatMap((value) => [
      svg('line', { class: 'rule', x1: left, x2: width - right, y1: y(value), y2: y(value) }),
      svg('text', { x: left - 8, y: y(value) + 4, 'text-anchor': 'end' }, count(value)),
    ]),
    svg('polygon', { class: 'band', points: [...corners('most_nodes'), ...corners('least_available').reverse()].join(' ') }),
    svg('polygon', { class: 'outdated-area', points: [`${x(first)},${y(0)}`, ...corners('outdated_node_count'), `${x(last)},${y(0)}`].join(' ') }),
    line('node_count', 'machines'),
    line('outdated_node_count', 'outdated'),
    line('ready_node_count', 'ready'),
    ...timeLabels(points, width, x),
    at !== null && at <= last && svg('g', {},
      svg('rect', { class: 'future', x: x(at), y: top - 2, width: x(last) - x(at) + 2, height: y(0) - top + 4 }),
      svg('line', { class: 'cursor', x1: x(at), x2: x(at), y1: top - 4, y2: y(0) })),
    ...changeMarks(points, x));
}

/** Returns a few round numbers from 0 to at most `most`. @param {number} most */
function roundValues(most) {
  const magnitude = 10 ** Math.max(0, Math.floor(Math.log10(most / 4)));
  const step = magnitude * ([1, 2, 5].find((factor) => most / (factor * magnitude) <= 5) ?? 10);
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, i) => i * step);
}

/**
 * @param {Point[]} points
 * @param {number} width
 * @param {(version: string) => number} x
 */
function timeLabels(points, width, x) {
  const end = points[points.length - 1];
  let free = 0;
  return points.flatMap((point, i) => {
    const position = x(point.version);
    if (point !== end && (position < free || position > width - timeLabelWidth - 20)) return [];
    free = position + timeLabelWidth + (i === 0 ? 20 : 0);
    return [svg('text', { x: position, y: height - 4, 'text-anchor': point === end ? 'end' : i === 0 ? 'start' : 'middle' }, time(point.time))];
  });
}

/**
 * Numbers users' changes as their list does. Where they crowd, only the latest has its number.
 * @param {Point[]} points
 * @param {(version: string) => number} x
 */
function changeMarks(points, x) {
  const changes = points.filter((point) => point.by_user);
  let free = Infinity;
  return changes.toReversed().map((point, i) => {
    const position = x(point.version);
    const numbered = position <= free;
    if (numbered) free = position - markWidth;
    return svg('g', { class: 'mark', 'data-version': point.version },
      svg('title', {}, `${time(point.time)} ${point.author}: ${point.summary}`),
      svg('line', { x1: position, x2: position, y1: 20, y2: height - bottom }),
      numbered && svg('circle', { cx: position, cy: 11, r: 9 }),
      numbered && svg('text', { x: position, y: 15, 'text-anchor': 'middle' }, String(changes.length - i)));
  });
}
