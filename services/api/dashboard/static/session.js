// @ts-check
// Who the caller is. Asking again every few seconds also shows whether the server still answers.

import { call } from './api.js';
import { keepFollowing, sleep } from './connection.js';

/** @import {ServerInfo} from './types.js' */

const interval = 5_000;
const patience = 10_000;

/**
 * @param {(info: ServerInfo) => void} onChange Gets the first answer, and each that differs from the last.
 * @param {AbortSignal} signal
 */
export function followSession(onChange, signal) {
  let last = '';
  keepFollowing(async (attempt, answered) => {
    const info = await call('NodeGroupService/GetServerInfo', {}, AbortSignal.any([attempt, AbortSignal.timeout(patience)]));
    answered();
    if (JSON.stringify(info) !== last) onChange(info);
    last = JSON.stringify(info);
    await sleep(interval);
  }, signal);
}
