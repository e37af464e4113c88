// @ts-check
// Numbers, times and codes in words. Times are on the viewer's clock.

/** @import {PercentOrCount} from './types.js' */

const numbers = new Intl.NumberFormat('en');
const timeOfDay = new Intl.DateTimeFormat('en', { hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' });
const day = new Intl.DateTimeFormat('en', { month: 'short', day: 'numeric' });
const dayOfYear = new Intl.DateTimeFormat('en', { dateStyle: 'medium' });

/** @param {string | number} value */
export const count = (value) => numbers.format(Number(value));

/**
 * @param {string | number} value
 * @param {string} noun
 */
export const plural = (value, noun) => `${count(value)} ${noun}${Number(value) === 1 ? '' : 's'}`;

/** @param {PercentOrCount | undefined} amount */
export const percentOrCount = (amount) => (amount?.percent ? `${amount.percent}%` : count(amount?.count ?? 0));

/** Leaves a name such as web-0bw7w alone. @param {string} text */
export const capitalized = (text) => text.replace(/^[a-z](?=[a-z']*([ ,;:]|$))/, (letter) => letter.toUpperCase());

/** Turns DrainBlocked and NOT_READY into "Drain blocked" and "Not ready". @param {string} code */
export const words = (code) => capitalized(code.replace(/([a-z])([A-Z])/g, '$1 $2').replaceAll('_', ' ').toLowerCase());

/** Leaves out as much of the date as is today's. @param {string | number} when */
export function time(when) {
  const [date, now] = [new Date(when), new Date()];
  if (date.toDateString() === now.toDateString()) return timeOfDay.format(date);
  return `${(date.getFullYear() === now.getFullYear() ? day : dayOfYear).format(date)} ${timeOfDay.format(date)}`;
}
