// @ts-check
// Keeps calls going, and knows whether what they brought is still current.

import { describeError } from './api.js';

/** Watch has no heartbeat, so only opening it again shows that a silent stream is not a dead one. */
const streamLifetime = 60_000;
const longestRetry = 5_000;

/** @type {Map<object, string>} What each failing job last met. */
const troubles = new Map();
let lastCurrentAt = Date.now();

/** Fires "change". */
export const connection = new EventTarget();

/** Returns why the page is stale, and when it last wasn't. */
export function staleness() {
  const [reason] = troubles.values();
  return reason ? { reason, since: lastCurrentAt } : null;
}

/**
 * @param {object} job
 * @param {unknown} [error]
 */
function report(job, error) {
  const before = troubles.get(job);
  if (error) troubles.set(job, describeError(error));
  else troubles.delete(job);
  if (troubles.size === 0) lastCurrentAt = Date.now();
  if (troubles.get(job) !== before) connection.dispatchEvent(new Event('change'));
}

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** @param {number} failures */
const backOff = (failures) => sleep(Math.min(longestRetry, 250 * 2 ** failures) * (0.5 + Math.random() / 2));

/**
 * Returns a function that asks for task to run. Runs never overlap, the asks during one cause a single further run,
 * and a failed run is repeated.
 * @param {() => unknown} task
 * @param {(took: number) => number} rest The milliseconds to wait after a run that took so many.
 * @param {AbortSignal} signal
 */
export function paced(task, rest, signal) {
  let [wanted, running] = [false, false];
  signal.addEventListener('abort', () => report(task));
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    for (let failures = 0; wanted && !signal.aborted; ) {
      wanted = false;
      const started = performance.now();
      try {
        await task();
        report(task);
        failures = 0;
        await sleep(rest(performance.now() - started));
      } catch (error) {
        if (signal.aborted) break;
        report(task, error);
        wanted = true;
        await backOff(++failures);
      }
    }
    running = false;
  };
}

/**
 * Runs follow again and again, until it returns true. A hidden tab follows nothing, because over HTTP/1 a browser has
 * six connections to a host for all of its tabs.
 * @param {(signal: AbortSignal, answered: () => void) => Promise<boolean | void>} follow
 * @param {AbortSignal} signal
 */
export async function keepFollowing(follow, signal) {
  signal.addEventListener('abort', () => report(follow));
  let failures = 0;
  const answered = () => {
    failures = 0;
    report(follow);
  };
  while (!signal.aborted) {
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, { once: true }));
      continue;
    }
    const attempt = new AbortController();
    const end = () => attempt.abort();
    const timer = setTimeout(end, streamLifetime);
    document.addEventListener('visibilitychange', end, { signal: attempt.signal });
    try {
      if (await follow(AbortSignal.any([signal, attempt.signal]), answered)) return answered();
    } catch (error) {
      if (signal.aborted || attempt.signal.aborted) continue;
      report(follow, error);
      await backOff(++failures);
    } finally {
      clearTimeout(timer);
      end();
    }
  }
}
