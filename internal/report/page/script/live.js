// Follows a recording that goes on. The reader's choices are in the URL, so newer data leaves them as they are.
import {data, replaceData} from './data.js';
import {byId, input} from './dom.js';
import {chooseMarks} from './marks.js';

const leastPause = 1000; // milliseconds

/** Redrawing waits while a button is down, since a click on an element that has been replaced is lost. */
let isPointerDown = false;
/** The number of the latest request for data; an answer to an earlier one is stale. */
let latestRequest = 0;

/**
 * @param {string} route
 * @param {RequestInit} [options]
 */
async function ask(route, options) {
  const response = await fetch(route, options).catch(() => { throw new Error('the recording has ended, or cannot be reached'); });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** @param {() => void} redraw */
async function refresh(redraw) {
  const request = ++latestRequest;
  const newer = await (await ask(`page.json${location.search}`)).json();
  if (isPointerDown || request !== latestRequest) return;
  replaceData(newer);
  redraw();
}

/** @param {unknown} problem null if all is well. */
function showStatus(problem) {
  byId('live-status').textContent = problem instanceof Error ? problem.message : input('follow').checked ? '● live' : 'paused';
}

/** @param {() => void} redraw */
async function follow(redraw) {
  const began = performance.now();
  if (input('follow').checked && !document.hidden) await refresh(redraw).then(() => showStatus(null), showStatus);
  // A large recording is asked less often, so that most of the recorder's time is its own.
  setTimeout(follow, Math.max(leastPause, 4 * (performance.now() - began)), redraw);
}

/**
 * Sets a mark, and shows what stayed since the one before.
 * @param {() => void} redraw
 */
async function setMark(redraw) {
  const parameters = new URLSearchParams(location.search);
  parameters.set('name', input('mark-name').value);
  await ask(`mark?${parameters}`, {method: 'POST'});
  input('mark-name').value = '';
  await refresh(redraw);
  const [earlier, latest] = data.marks.slice(-2);
  if (latest) chooseMarks(earlier.name, latest.name);
}

/** @param {() => void} redraw */
export function setUpLive(redraw) {
  byId('live').hidden = !data.live;
  if (!data.live) return;
  addEventListener('pointerdown', (event) => { isPointerDown = !(event.target instanceof HTMLSelectElement); });
  for (const type of ['pointerup', 'pointercancel', 'contextmenu']) addEventListener(type, () => { isPointerDown = false; });
  const mark = () => setMark(redraw).then(() => showStatus(null), showStatus);
  byId('mark').onclick = mark;
  input('mark-name').onkeydown = (event) => event.key === 'Enter' ? mark() : undefined;
  input('follow').onchange = () => showStatus(null);
  showStatus(null);
  setTimeout(follow, leastPause, redraw);
}
