// @ts-check
// One node's chain of causes.

import { call, describeError, isFinal } from './api.js';
import { momentButton } from './changes.js';
import { paced } from './connection.js';
import { card, html, keyedList, prose, setText } from './dom.js';
import { machineOf, words } from './format.js';
import { toneOf } from './phases.js';
import { waitList } from './waits.js';

/** @import {Explanation, Step} from './types.js' */

const loading = 'Loading…';
/** An explanation says how long things have lasted, so it ages even while the group writes nothing. */
const refreshInterval = 5_000;

/**
 * @param {(version: number) => void} travel
 * @param {() => void} close
 * @param {AbortSignal} signal
 */
export function whyCard(travel, close, signal) {
  let request = { parent_id: '', name: '', version: 0 };
  let asked = '';
  const name = html('h3', { class: 'name' });
  const phase = html('span', { class: 'badge' });
  const facts = html('span', { class: 'muted small' });
  const summary = html('p', { id: 'why-summary' });
  const waits = waitList();
  const steps = html('ol', { class: 'steps' });
  const showSteps = keyedList(steps, {
    key: JSON.stringify,
    create: (/** @type {Step} */ step) => html('li', { class: 'small' },
      html('p', { class: 'muted' }, momentButton(step, travel), ` ${step.author}`),
      html('p', {}, ...prose(step.message))),
  });
  const element = card('Why', { id: 'why', hidden: true }, [html('button', { class: 'link', click: close }, 'Close')],
    html('div', { class: 'why' }, name, html('p', {}, phase, ' ', facts), summary, waits.element, steps));

  const load = paced(async () => {
    const sent = request;
    if (!sent.name) return;
    /** @type {Explanation | string} */
    const answer = await call('WhyService/Why', sent, signal).catch((error) => (isFinal(error) ? describeError(error) : Promise.reject(error)));
    if (sent.name === request.name) render(answer);
  }, (took) => Math.max(250, 3 * took), signal);
  const timer = setInterval(() => request.version === 0 && !document.hidden && load(), refreshInterval);
  signal.addEventListener('abort', () => clearInterval(timer));

  /** @param {Explanation | string} answer A string says why there is no explanation. */
  function render(answer) {
    const known = typeof answer === 'string' ? null : answer;
    const text = typeof answer === 'string' ? answer : answer.summary;
    // A screen reader hears the first answer, and not each tick of its durations.
    summary.ariaLive = [text, summary.dataset.text].includes(loading) ? 'polite' : 'off';
    if (summary.dataset.text !== text) summary.replaceChildren(...prose(text));
    summary.dataset.text = text;
    phase.hidden = !known;
    setText(facts, known
      ? [`revision ${known.node.revision}${known.node.outdated ? ', outdated' : ''}`, known.node.version, machineOf(known.node.offering)].filter(Boolean).join(' · ')
      : '');
    waits.show(known?.waiting_for ?? []);
    showSteps(known?.steps ?? []);
    if (!known) return;
    setText(phase, known.gone ? 'Gone' : words(known.node.phase));
    phase.dataset.tone = known.gone ? 'idle' : toneOf(known.node);
  }

  return {
    element,
    reveal: () => name.scrollIntoView({ block: 'nearest' }),
    /**
     * @param {string} cluster
     * @param {string} node Empty hides the card.
     * @param {number | null} at
     * @param {number} changeCount
     */
    show(cluster, node, at, changeCount) {
      element.hidden = !node;
      if (node !== request.name) render(loading);
      setText(name, node);
      request = { parent_id: cluster, name: node, version: at ?? 0 };
      const question = JSON.stringify([request, at ? 0 : changeCount]);
      if (question !== asked) load();
      asked = question;
    },
  };
}
