// @ts-check
// A client of the Connect protocol, in JSON.

const tokenKey = 'drover-token';
const callTimeout = 35_000;
const frameHeaderBytes = 5;
const endOfStream = 2;

export class ApiError extends Error {
  /** @param {{code?: string, message?: string}} details */
  constructor({ code = 'unknown', message }) {
    super(message || code);
    this.code = code;
  }
}

/** The token lasts as long as the tab. */
export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  set: (/** @type {string} */ value) => sessionStorage.setItem(tokenKey, value),
  forget: () => sessionStorage.removeItem(tokenKey),
};

/** Fires "unauthenticated" when the server wants a token, or another one. */
export const refusals = new EventTarget();

/** Reports whether asking again would get the same answer. @param {unknown} error */
export function isFinal(error) {
  return error instanceof ApiError && ['not_found', 'permission_denied', 'invalid_argument', 'out_of_range'].includes(error.code);
}

/** @param {unknown} error */
export function describeError(error) {
  if (error instanceof ApiError) return error.message;
  return error instanceof TypeError || error instanceof DOMException ? 'the server does not answer' : String(error);
}

/**
 * @param {string} method Such as NodeGroupService/List.
 * @param {object} request
 * @param {AbortSignal} signal
 * @returns {Promise<any>}
 */
export async function call(method, request, signal) {
  const response = await post(method, 'application/json', JSON.stringify(request), AbortSignal.any([signal, AbortSignal.timeout(callTimeout)]));
  return response.json();
}

/**
 * Resolves once the server has begun the stream.
 * @param {string} method
 * @param {object} request
 * @param {AbortSignal} signal
 */
export async function openStream(method, request, signal) {
  const json = new TextEncoder().encode(JSON.stringify(request));
  const frame = new Uint8Array(frameHeaderBytes + json.length);
  new DataView(frame.buffer).setUint32(1, json.length);
  frame.set(json, frameHeaderBytes);
  return messagesOf(await post(method, 'application/connect+json', frame, signal));
}

/**
 * @param {Response} response
 * @returns {AsyncGenerator<any>}
 */
async function* messagesOf(response) {
  const reader = /** @type {ReadableStream<Uint8Array>} */ (response.body).getReader();
  let unread = new Uint8Array();
  for (;;) {
    const { value, done } = await reader.read();
    if (done) throw new ApiError({ code: 'unavailable', message: 'the connection was cut' });
    const joined = new Uint8Array(unread.length + value.length);
    joined.set(unread);
    joined.set(value, unread.length);
    unread = joined;
    while (unread.length >= frameHeaderBytes) {
      const end = frameHeaderBytes + new DataView(unread.buffer, unread.byteOffset).getUint32(1);
      if (unread.length < end) break;
      const message = JSON.parse(new TextDecoder().decode(unread.subarray(frameHeaderBytes, end)));
      if (unread[0] & endOfStream) {
        if (message.error) throw refusal(message.error);
        return;
      }
      unread = unread.subarray(end);
      yield message;
    }
  }
}

/**
 * @param {string} method
 * @param {string} contentType
 * @param {BodyInit} body
 * @param {AbortSignal} signal
 */
async function post(method, contentType, body, signal) {
  const headers = new Headers({ 'Content-Type': contentType, 'Connect-Protocol-Version': '1' });
  if (token.get()) headers.set('Authorization', `Bearer ${token.get()}`);
  // The path is relative, so that a proxy may serve Drover under a prefix.
  const response = await fetch(`drover.v1.${method}`, { method: 'POST', headers, body, signal, redirect: 'error' });
  if (response.ok) return response;
  const details = await response.json().catch(() => ({ message: `the server answered with status ${response.status}` }));
  signal.throwIfAborted();
  throw refusal(details);
}

/** @param {{code?: string, message?: string}} details */
function refusal(details) {
  if (details.code === 'unauthenticated') refusals.dispatchEvent(new Event('unauthenticated'));
  return new ApiError(details);
}
