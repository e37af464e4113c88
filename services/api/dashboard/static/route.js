// @ts-check
// What a link holds. It is all in the fragment, so the server has one page.

/** @typedef {{group: string, at: number | null, node: string}} Route An empty group is the list, and an at of null is now. */

/** @returns {Route} */
export function currentRoute() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const at = Number(fields.get('at'));
  return { group: fields.get('group') ?? '', at: Number.isSafeInteger(at) && at > 0 ? at : null, node: fields.get('node') ?? '' };
}

/** @param {Partial<Route>} route */
export function linkTo(route) {
  return `#${new URLSearchParams(Object.entries(route).flatMap(([name, value]) => (value ? [[name, String(value)]] : [])))}`;
}
