// The flame graph: a button for each box that is wide enough to see.
import {Boxes, zoomOf} from './boxes.js';
import {data, describePlace, functionKey, functionOf, whereIs} from './data.js';
import {byId, element, fillPicker, input, showTip} from './dom.js';
import {formatShare, formatValue} from './format.js';
import {go} from './state.js';
import {plumbing} from './tree.js';

const rowHeight = 20;
const narrowestBox = 2; // pixels
const narrowestLabel = 30;
const mostBoxes = 3000;

/** @typedef {{box: Box, left: number, share: number, row: number, made: HTMLElement}} Drawn left and share are parts of the width. */

/** @type {Drawn[]} Row by row, and from left to right. */
let drawn = [];
/** @type {(box: Box) => string} */
let describeBox = () => '';

/** @param {Choice} choice */
export function drawFlame(choice) {
  const {state, series} = choice;
  const area = byId('flame');
  const focused = drawn.find(({made}) => made === document.activeElement);
  const boxes = new Boxes(choice);
  const path = boxes.along(state.zoom);
  const width = area.clientWidth;
  describeBox = (box) => {
    const share = formatShare(box.value, boxes.root.value);
    return `${formatValue(box.value, series.unit)}${share && ` (${share})`}\n${box.parent ? describePlace(box.place) : 'all'}`;
  };

  /** @type {(box: Box, left: number, share: number, row: number) => Drawn} */
  const place = (box, left, share, row) => {
    const made = element('button', {tabIndex: -1}, ...share * width >= narrowestLabel ? boxText(box, series.unit) : []);
    made.style.cssText = `left:${100 * left}%;width:${100 * share}%;top:${row * rowHeight}px;background:${boxColour(box, choice)}`;
    return {box, left, share, row, made};
  };
  const zoomed = path[path.length - 1];
  drawn = path.map((box, row) => place(box, 0, 1, row));
  for (let i = path.length - 1; i < drawn.length && drawn.length < mostBoxes; i++) {
    let {left} = drawn[i];
    for (const box of boxes.children(drawn[i].box)) {
      const share = box.weight / zoomed.weight;
      if (share * width < narrowestBox) break;
      drawn.push(place(box, left, share, drawn[i].row + 1));
      left += share;
    }
  }
  area.style.height = `${(drawn[drawn.length - 1].row + 1) * rowHeight}px`;
  area.replaceChildren(...drawn.map(({made}) => made));
  const successor = focused && drawn.find(({box, row}) => row === focused.row && zoomOf(box) === zoomOf(focused.box));
  const entry = successor ?? drawn[path.length - 1];
  entry.made.tabIndex = 0;
  if (focused) entry.made.focus({preventScroll: true});
  drawFlameControls(choice, boxes.root);
}

/**
 * @param {Choice} choice
 * @param {Box} root
 */
function drawFlameControls(choice, root) {
  const {state, series} = choice;
  fillPicker('direction', [['', 'Top-down'], ['up', 'Bottom-up']], state.direction === 'up' ? 'up' : '');
  fillPicker('frames', [['', 'Lines'], ['functions', 'Functions']], state.frames === 'functions' ? 'functions' : '');
  input('library').checked = !choice.hidesLibrary;
  if (input('search').value !== state.search) input('search').value = state.search;
  const {matched} = choice;
  byId('matched').textContent = matched ? `${formatValue(matched.all, series.unit)} matches ${formatShare(matched.all, root.value)}` : '';
  byId('show-matches').hidden = !matched || !(state.zoom || choice.hidesLibrary && matched.inOwnFrames !== matched.all);
  const cut = drawn.length >= mostBoxes ? '; zoom in for the deeper frames' : '';
  byId('flame-meaning').textContent = (data.compared ? 'red rose, blue fell; a width counts both' : series.title.toLowerCase()) + cut;
}

/**
 * @param {Box} box
 * @param {string} unit
 */
function boxText(box, unit) {
  const amount = formatValue(box.value, unit);
  if (!box.parent) return ['all', element('small', {}, ` ${amount}`)];
  return [functionOf(box.place), element('small', {}, ` ${whereIs(box.place)} · ${amount}`)];
}

/**
 * @param {Box} box
 * @param {Choice} choice
 */
function boxColour(box, {matches}) {
  const grey = '#c9cfd8';
  if (matches) return matches[box.place] ? '#e59bf0' : grey;
  if (!box.parent) return grey;
  if (data.compared) return `hsl(${box.value > 0 ? 5 : 212} ${85 * Math.abs(box.value) / box.weight}% 76%)`;
  if (data.places[box.place].origin === plumbing) return '#d9d5c3';
  let hash = 0;
  for (const letter of functionOf(box.place).slice(0, 60)) hash = (hash * 31 + letter.charCodeAt(0)) >>> 0;
  return `hsl(${14 + hash % 36} 90% ${69 + (hash >>> 8) % 10}%)`;
}

/**
 * Returns the box that a key leads to.
 * @param {number} index
 * @param {string} key
 */
function boxAfterKey(index, key) {
  const from = drawn[index];
  switch (key) {
    case 'ArrowUp': return drawn.find(({box}) => box === from.box.parent);
    case 'ArrowDown': return drawn.find(({box}) => box.parent === from.box);
    case 'ArrowLeft': return drawn[index - 1]?.row === from.row ? drawn[index - 1] : undefined;
    case 'ArrowRight': return drawn[index + 1]?.row === from.row ? drawn[index + 1] : undefined;
  }
  return undefined;
}

export function setUpFlame() {
  const area = byId('flame');
  /** @param {Event} event */
  const indexOf = (event) => drawn.findIndex(({made}) => made.contains(/** @type {Node} */ (event.target)));
  /** @param {Event} event */
  const describeTarget = (event) => indexOf(event) < 0 ? '' : describeBox(drawn[indexOf(event)].box);
  area.onclick = (event) => {
    const box = drawn[indexOf(event)]?.box;
    if (box) go({zoom: zoomOf(box), function: box.parent ? functionKey(box.place) : ''});
  };
  area.onmousemove = (event) => showTip(event, describeTarget(event));
  area.onmouseleave = (event) => showTip(event, '');
  area.addEventListener('focusin', (event) => { byId('flame-focus').textContent = describeTarget(event).replaceAll('\n', ' · '); });
  area.addEventListener('focusout', () => { byId('flame-focus').textContent = ''; });
  area.onkeydown = (event) => {
    if (event.key === 'Escape') go({zoom: ''});
    if (!event.key.startsWith('Arrow') || event.altKey) return;
    event.preventDefault();
    const index = indexOf(event);
    const next = boxAfterKey(index, event.key);
    if (!next) return;
    drawn[index].made.tabIndex = -1;
    next.made.tabIndex = 0;
    next.made.focus();
  };
  input('search').oninput = () => go({search: input('search').value}, 'typing');
  byId('show-matches').onclick = () => go({library: 'show', zoom: ''});
  input('direction').onchange = () => go({direction: input('direction').value, zoom: ''});
  input('frames').onchange = () => go({frames: input('frames').value, zoom: ''});
  input('library').onchange = () => go({library: input('library').checked ? 'show' : 'hide', zoom: ''});
}
