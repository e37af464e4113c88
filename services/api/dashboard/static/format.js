// @ts-check
// Numbers, times and codes in words. Times are on the viewer's clock.

/** @import {Cost, Offering, PercentOrCount} from './types.js' */

const numbers = new Intl.NumberFormat('en');
const money = new Intl.NumberFormat('en', { minimumFractionDigits: 2, maximumFractionDigits: 4 });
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

/** Without prices, it names the resource that costs most. @param {Cost | undefined} cost */
export function costOf(cost) {
  if (cost?.per_hour !== undefined) return `${money.format(cost.per_hour)}/h`;
  return Number(cost?.gpus) > 0 ? plural(cost?.gpus ?? 0, 'GPU') : plural(cost?.vcpus ?? 0, 'vCPU');
}

/** @param {Offering | undefined} offering */
export const machineOf = (offering) =>
  (offering ? `${offering.preemptible ? 'preemptible ' : ''}${offering.platform}/${offering.preset}${offering.zone && ` in zone ${offering.zone}`}` : '');

/** Turns NOT_READY into "Not ready". @param {string} value An enum's value. */
export const words = (value) => value.charAt(0) + value.slice(1).replaceAll('_', ' ').toLowerCase();

/** Leaves out as much of the date as is today's. @param {string | number} when */
export function time(when) {
  const [date, now] = [new Date(when), new Date()];
  if (date.toDateString() === now.toDateString()) return timeOfDay.format(date);
  return `${(date.getFullYear() === now.getFullYear() ? day : dayOfYear).format(date)} ${timeOfDay.format(date)}`;
}
