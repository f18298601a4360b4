// Follows a recording that goes on. The reader's choices are in the URL, so newer data leaves them as they are.
import {data, replaceData} from './data.js';
import {byId, input} from './dom.js';
import {chooseMarks} from './marks.js';
import {currentState} from './state.js';

// In milliseconds.
const leastPause = 1000;
const stallNotice = 3000;

/** Redrawing waits while a button is down, since a click on an element that has been replaced is lost. */
let isPointerDown = false;
/** The numbers of the latest request for data and of the one that is shown. An answer to an earlier one is stale. */
let [latestRequest, shownRequest] = [0, 0];
/** How long the last two answers took. */
let answerTimes = [0, 0];
let isMarking = false;
/** Why there are no new figures, or "". */
let trouble = '';
let redrawPage = () => {};

const hasSelection = () => Boolean(getSelection()?.toString());

function showStatus() {
  const following = hasSelection() ? 'paused while text is selected' : '● live';
  byId('live-status').textContent = data.ending || trouble || (input('follow').checked ? following : 'paused');
  byId('live-controls').hidden = !data.live;
}

/**
 * @param {string} route
 * @param {Record<string, string>} parameters Added to the page's own, which have the token.
 * @param {RequestInit} [options]
 */
async function ask(route, parameters, options) {
  const query = new URLSearchParams([...new URLSearchParams(location.search), ...Object.entries(parameters)]);
  // Through its cache, a browser would make this wait for an equal request that is under way.
  const response = await fetch(`${route}?${query}`, {cache: 'no-store', ...options})
    .catch(() => { throw new Error('the recorder cannot be reached; these figures are not current'); });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** @param {Data} newer */
function show(newer) {
  replaceData(newer);
  redrawPage();
}

/** @param {boolean} isAsked The reader waits for it, so nothing holds it back. */
async function refresh(isAsked) {
  const request = ++latestRequest;
  const {since, until} = currentState();
  const stalled = setTimeout(() => {
    trouble = 'waiting for the recorder; these figures are not current';
    showStatus();
  }, Math.max(stallNotice, 2 * Math.min(...answerTimes)));
  try {
    const newer = await (await ask('page.json', since && !until ? {survivors: '1'} : {})).json();
    trouble = '';
    if (data.live && request > shownRequest && (isAsked || !isPointerDown && !hasSelection())) {
      shownRequest = request;
      show(newer);
    }
  } catch (problem) {
    trouble = /** @type {Error} */ (problem).message;
  }
  clearTimeout(stalled);
  showStatus();
}

async function follow() {
  if (!data.live) return;
  if (input('follow').checked && !document.hidden) {
    const began = performance.now();
    await refresh(false);
    answerTimes = [answerTimes[1], performance.now() - began];
  }
  // A large recording is asked less often, so that most of the recorder's time is its own. One slow answer was only a stall.
  setTimeout(follow, Math.max(leastPause, 4 * Math.min(...answerTimes)));
}

/** Keeps a request open, which the recorder answers with the file's final figures before it exits. */
async function awaitEnd() {
  try {
    show(await (await ask('end.json', {})).json());
    showStatus();
  } catch {
    if (data.live) setTimeout(awaitEnd, leastPause); // a poll says what is wrong
  }
}

/** Sets a mark, and shows what stayed since the one before it, or if it is the first, what stays from now on. */
async function setMark() {
  if (isMarking) return;
  isMarking = true;
  try {
    const given = (await (await ask('mark', {name: input('mark-name').value}, {method: 'POST'})).text()).split('\n');
    byId('mark-error').textContent = input('mark-name').value = '';
    await refresh(true);
    const index = data.marks.findIndex(({name}) => given.includes(name));
    if (index > 0) chooseMarks(data.marks[index - 1].name, data.marks[index].name);
    if (index === 0) chooseMarks(data.marks[0].name, '');
  } catch (problem) {
    byId('mark-error').textContent = `No mark was set: ${/** @type {Error} */ (problem).message}`;
  }
  isMarking = false;
}

/** @param {() => void} redraw */
export function setUpLive(redraw) {
  byId('live').hidden = !data.live && !data.ending;
  showStatus();
  if (!data.live) return;
  redrawPage = redraw;
  addEventListener('pointerdown', (event) => { isPointerDown = !(event.target instanceof HTMLSelectElement); });
  for (const type of ['pointerup', 'pointercancel', 'contextmenu']) addEventListener(type, () => { isPointerDown = false; });
  document.addEventListener('selectionchange', showStatus);
  byId('mark').onclick = (event) => event.detail < 2 ? setMark() : undefined; // a double click sets one mark
  input('mark-name').onkeydown = (event) => event.key === 'Enter' && !event.repeat ? setMark() : undefined;
  input('follow').onchange = showStatus;
  awaitEnd();
  setTimeout(follow, leastPause);
}
