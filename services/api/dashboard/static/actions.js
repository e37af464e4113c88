// @ts-check
// Pause, resume and undo.

import { ApiError, call } from './api.js';
import { html, setText } from './dom.js';
import { undoDialog } from './undo_dialog.js';

/** @import {Group, RevisionSummary} from './types.js' */

/**
 * @param {string} id
 * @param {AbortSignal} signal
 */
export function actions(id, signal) {
  /** @type {Group} */
  let group;
  let [obstacle, outcome, busy] = ['', '', false];
  // One button does both, so that the focus stays on it. The second click of a double click would take the first back.
  const toggle = html('button', { id: 'pause', click: (event) => event.detail <= 1 && act(pauseOrResume) });
  const undoButton = html('button', { id: 'undo', click: () => act(undo) }, 'Undo…');
  const note = html('p', { id: 'action-note', class: 'small', role: 'status' });
  const dialog = undoDialog();
  const stopped = () => group.status.paused || group.status.halt !== undefined;

  /** @param {() => Promise<string>} action Returns what the user should know afterwards. */
  async function act(action) {
    if (busy) return;
    [busy, outcome] = [true, ''];
    render();
    try {
      outcome = await action();
    } catch (error) {
      outcome = error instanceof ApiError ? error.message : 'No answer came, so the change may or may not have been made.';
    }
    busy = false;
    render();
  }

  async function pauseOrResume() {
    const { warnings } = await call(`NodeGroupService/${stopped() ? 'Resume' : 'Pause'}Rollout`, { id }, signal);
    return warnings.join(' ');
  }

  async function undo() {
    /** @type {{items: RevisionSummary[]}} */
    const { items } = await call('NodeGroupService/ListRevisions', { id }, signal);
    if (items.length < 2) return 'This group has had only one revision, so there is nothing to undo.';
    const [target, current] = items.slice(-2).map((item) => item.revision.number);
    if (obstacle || !(await dialog.ask(group, items))) return '';
    if (obstacle || group.status.revision !== current) return 'The group changed meanwhile, so nothing was undone.';
    // Naming the revision makes a repeat harmless, and does what the dialog said.
    const { warnings } = await call('NodeGroupService/UndoRollout', { id, to_revision: target }, signal);
    return warnings.join(' ');
  }

  function render() {
    setText(toggle, stopped() ? 'Resume' : 'Pause');
    toggle.classList.toggle('primary', stopped());
    for (const button of [toggle, undoButton]) {
      button.disabled = obstacle !== '';
      button.ariaBusy = String(busy);
    }
    setText(note, outcome || obstacle);
    note.classList.toggle('problem', outcome !== '');
  }

  return {
    element: html('div', { class: 'actions' }, note, toggle, undoButton, dialog.element),
    /**
     * @param {Group} live
     * @param {string} reason Why no action can be taken, if none can.
     */
    show(live, reason) {
      if (reason !== obstacle) outcome = '';
      [group, obstacle] = [live, reason];
      render();
    },
  };
}
