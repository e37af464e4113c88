// @ts-check
// Everything that a group's page knows, and the calls that keep it current. Watch says that something changed. The
// nodes and the timeline are then fetched no faster than the server delivers them with time to spare.

import { call, describeError, isFinal, openStream } from './api.js';
import { keepFollowing, paced } from './connection.js';

/** @import {GroupChange, GroupNode, Moment, Point} from './types.js' */

/** With more points than this, the timeline is fetched again, and the server thins it. */
const mostPoints = 2_000;

export class GroupFeed {
  /** @type {GroupChange | null} */
  live = null;
  /** @type {GroupNode[] | null} */
  liveNodes = null;
  /** @type {Point[]} */
  points = [];
  /** How many of the latest commits the timeline covers. 0 is all. */
  span = 0;
  /** @type {number | null} The version to show, or null for now. */
  at = null;
  /** @type {Moment | null} It trails `at` while that moves. */
  moment = null;
  /** Why there is no such group, or no such moment. */
  problem = '';
  /** Rises with each change of the live group. */
  changeCount = 0;

  #id;
  #signal;
  #onChange;
  #fetchNodes;
  #fetchPoints;
  #fetchMoment;
  #pointsAreVoid = false;

  /**
   * @param {string} id
   * @param {() => void} onChange
   * @param {AbortSignal} signal
   */
  constructor(id, onChange, signal) {
    this.#id = id;
    this.#signal = signal;
    this.#onChange = onChange;
    const rest = (/** @type {number} */ took) => Math.max(250, 2 * took);
    this.#fetchNodes = paced(() => this.#loadNodes(), rest, signal);
    this.#fetchPoints = paced(() => this.#loadPoints(), rest, signal);
    this.#fetchMoment = paced(() => this.#loadMoment(), () => 30, signal);
    keepFollowing((attempt, answered) => this.#watch(attempt, answered), signal);
  }

  get lastVersion() {
    return Number(this.points.at(-1)?.version ?? 0);
  }

  /** @param {number | null} version */
  travel(version) {
    this.at = version;
    this.problem = '';
    if (version === null) this.moment = null;
    else if (this.span && version < Number(this.points[0]?.version)) this.setSpan(0);
    this.#fetchMoment();
    this.#refresh();
  }

  /** @param {number} span */
  setSpan(span) {
    this.span = span;
    this.#pointsAreVoid = true;
    this.#keep(this.points);
    if (span && this.at !== null && this.at <= this.lastVersion - span) this.travel(null);
    this.#refresh();
  }

  #refresh() {
    if (this.live) {
      this.#fetchNodes();
      this.#fetchPoints();
    }
    this.#onChange();
  }

  /**
   * @param {AbortSignal} attempt
   * @param {() => void} answered
   */
  async #watch(attempt, answered) {
    try {
      for await (const change of await openStream('NodeGroupService/Watch', { id: this.#id }, attempt)) {
        answered();
        this.live = change;
        this.changeCount++;
        this.#refresh();
      }
      return true;
    } catch (error) {
      // The server that comes back may have been restored from a backup.
      this.#pointsAreVoid ||= !attempt.aborted;
      if (!isFinal(error)) throw error;
      this.live = null;
      this.problem = describeError(error);
      this.#onChange();
      return true;
    }
  }

  async #loadNodes() {
    if (this.at !== null || !this.live) return;
    try {
      this.liveNodes = this.live.deleted ? [] : (await call('NodeGroupService/ListNodes', { id: this.#id }, this.#signal)).items;
    } catch (error) {
      // The group has just gone, and the watch is about to say so.
      if (!isFinal(error)) throw error;
    }
    this.#onChange();
  }

  async #loadPoints() {
    // In the past the timeline holds still, so that the slider does not move under the user's hand.
    const held = () => this.at !== null && this.at <= this.lastVersion;
    const anew = this.#pointsAreVoid || this.points.length > mostPoints;
    if (!this.live || (held() && !this.#pointsAreVoid)) return;
    const { span, lastVersion } = this;
    const start = span ? Math.max(0, lastVersion - span) : 0;
    const { items } = await call('HistoryService/GetTimeline', { id: this.#id, after_version: anew ? start : lastVersion }, this.#signal);
    if (span !== this.span || (held() && !anew)) return;
    if (anew) this.#pointsAreVoid = false;
    this.#keep(anew ? items : this.points.concat(items));
    this.#onChange();
  }

  /** @param {Point[]} points */
  #keep(points) {
    const start = this.span ? Number(points.at(-1)?.version) - this.span : 0;
    this.points = points.filter((point) => Number(point.version) > start);
  }

  async #loadMoment() {
    const version = this.at;
    if (version === null || Number(this.moment?.point.version) === version) return;
    try {
      const moment = await call('HistoryService/GetMoment', { id: this.#id, version }, this.#signal);
      if (this.at !== null) this.moment = moment;
    } catch (error) {
      if (!isFinal(error)) throw error;
      if (this.at === version) this.travel(null);
      this.problem = describeError(error);
    }
    this.#onChange();
  }
}
