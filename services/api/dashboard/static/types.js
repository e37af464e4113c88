// @ts-check
// The parts of the API's JSON that the page reads. schemas/proto documents them. A 64-bit integer is a string there.

/** @typedef {{version: string, clusters: string[], caller: string, role: string}} ServerInfo */
/** @typedef {{code: string, message: string, node: string, severity: string, until?: string, deadline_action: string, no_deadline_note: string}} Wait */
/** @typedef {{count?: string, percent?: string}} PercentOrCount */
/** @typedef {{per_hour?: number, vcpus: string, memory_gibibytes: string, gpus: string}} Cost */
/** @typedef {{zone: string, platform: string, preset: string, preemptible: boolean}} Offering */

/**
 * @typedef {object} Status
 * @property {string} state
 * @property {string} version
 * @property {string} revision
 * @property {string} target_node_count
 * @property {string} node_count
 * @property {string} ready_node_count
 * @property {string} outdated_node_count
 * @property {string} held_back_node_count
 * @property {string} stale_metadata_node_count
 * @property {boolean} [frozen]
 * @property {boolean} reconciling
 * @property {boolean} paused
 * @property {{message: string}} [halt]
 * @property {{max_surge?: PercentOrCount, max_unavailable?: PercentOrCount}} [strategy]
 * @property {Wait[]} waiting_for
 * @property {Cost} [cost]
 * @property {{percent: number}} [requested]
 */

/**
 * @typedef {object} Group
 * @property {{id: string, parent_id: string, name: string}} metadata
 * @property {{description: string, autoscaling?: {min_node_count: string, max_node_count: string}}} spec
 * @property {Status} status
 */

/** @typedef {{node_group: Group, deleted: boolean}} GroupChange */
/** @typedef {{name: string, phase: string, reason: string, revision: string, outdated: boolean, version: string, requested_at: string, offering?: Offering}} GroupNode */

/**
 * @typedef {object} Point
 * @property {string} version
 * @property {string} time
 * @property {string} author
 * @property {boolean} by_user
 * @property {string} summary
 * @property {string} node_count
 * @property {string} ready_node_count
 * @property {string} outdated_node_count
 * @property {string} least_available
 * @property {string} most_nodes
 */

/** @typedef {{point: Point, node_group: Group, nodes: GroupNode[], deleted: boolean}} Moment */
/** @typedef {{time: string, version: string, author: string, message: string}} Step */
/** @typedef {{node: GroupNode, gone: boolean, summary: string, steps: Step[], waiting_for: Wait[]}} Explanation */
/** @typedef {{number: string, version: string, zone: string, zones: string[], template?: object, image?: {kubernetes_version: string, infra_version: number}}} Revision */
/** @typedef {{revision: Revision, current: boolean, replaced_node_count: string}} RevisionSummary */

export {};
