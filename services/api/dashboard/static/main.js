// @ts-check
// Shows the page that the link names, or asks for a token.

import { refusals, token } from './api.js';
import { html } from './dom.js';
import { groupList } from './group_list.js';
import { groupPage } from './group_page.js';
import { currentRoute } from './route.js';
import { followSession } from './session.js';
import { signInPage } from './sign_in.js';
import { topBar } from './top_bar.js';

/** @import {ServerInfo} from './types.js' */

const bar = topBar(() => {
  token.forget();
  askForToken(false);
});
const main = html('main', { tabindex: -1 });
let session = new AbortController();
let page = new AbortController();
/** @type {ServerInfo | null} */
let server = null;

function leavePage() {
  page.abort();
  page = new AbortController();
  bar.showPlace([]);
  bar.showReplay(null);
}

function showPage() {
  if (!server) return;
  leavePage();
  const route = currentRoute();
  main.replaceChildren(route.group ? groupPage(route, server, bar, page.signal) : groupList(server, page.signal));
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function connect() {
  session.abort();
  session = new AbortController();
  followSession((info) => {
    server = info;
    bar.showCaller(info);
    showPage();
  }, session.signal);
}

/** @param {boolean} refused */
function askForToken(refused) {
  session.abort();
  leavePage();
  server = null;
  bar.showCaller(null);
  main.replaceChildren(signInPage(refused, connect));
  main.querySelector('input')?.focus();
}

refusals.addEventListener('unauthenticated', () => {
  const refused = token.get() !== null;
  token.forget();
  askForToken(refused);
});
addEventListener('hashchange', showPage);
document.body.append(bar.element, main);
connect();
