// @ts-check
// The chart, and the slider that replays it.

import { drawChart } from './chart.js';
import { card, html, setText } from './dom.js';
import { count, time } from './format.js';

/** @import {GroupFeed} from './group_feed.js' */
/** @import {Point} from './types.js' */

const series = { ready: 'Ready', outdated: 'Outdated', machines: 'Machines', band: 'Budget' };
const spans = [0, 10_000, 1_000, 100];

/**
 * @param {(version: number | null) => void} travel
 * @param {(span: number) => void} setSpan
 * @param {AbortSignal} signal
 */
export function historyCard(travel, setSpan, signal) {
  /** @type {Point[]} */
  let points = [];
  /** @type {number | null} */
  let at = null;
  let width = 0;
  const plot = html('div', { class: 'chart', click: goToMark });
  /** @type {HTMLInputElement} */
  const slider = html('input', {
    id: 'slider', type: 'range', step: 1, disabled: true, 'aria-label': 'Time',
    input: () => travel(slider.value === slider.max ? null : slider.valueAsNumber),
  });
  const when = html('strong');
  const what = html('span');
  /** @type {HTMLSelectElement} */
  const span = html('select', { 'aria-label': 'How much history to show', change: () => setSpan(Number(span.value)) },
    ...spans.map((commits) => html('option', { value: commits }, commits ? `Last ${count(commits)} commits` : 'All commits')));
  const key = html('ul', { class: 'key small' }, ...Object.entries(series).map(([name, label]) => html('li', { class: name }, label)));

  /** @param {{target: Element}} event */
  function goToMark({ target }) {
    const version = target.closest('.mark')?.getAttribute('data-version');
    if (version) travel(Number(version));
  }

  function draw() {
    if (points.length > 0 && width > 0) plot.replaceChildren(drawChart(points, width, at));
  }
  const resizes = new ResizeObserver(([entry]) => {
    width = entry.contentRect.width;
    draw();
  });
  resizes.observe(plot);
  signal.addEventListener('abort', () => resizes.disconnect());

  return {
    element: card('History', {}, [key, span], plot, slider, html('p', { id: 'commit', class: 'commit small' }, when, ' ', what)),
    focus: () => slider.focus({ preventScroll: true }),
    /** @param {GroupFeed} feed */
    show(feed) {
      if (points !== feed.points || at !== feed.at) {
        ({ points, at } = feed);
        draw();
      }
      const point = feed.moment?.point ?? points.at(-1);
      if (!point || points.length === 0) return;
      span.value = String(feed.span);
      slider.disabled = false;
      slider.min = points[0].version;
      slider.max = String(feed.lastVersion);
      slider.value = String(at ?? feed.lastVersion);
      slider.ariaValueText = at === null ? 'Live' : `${time(point.time)}, ${point.ready_node_count} ready, ${point.outdated_node_count} outdated: ${point.summary}`;
      setText(when, `${at === null ? 'Latest, ' : ''}${time(point.time)}`);
      setText(what, `${point.summary} (${point.author}, version ${point.version})`);
      what.title = point.summary;
    },
  };
}
