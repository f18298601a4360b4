// @ts-check
// The page's data, sums over it, and what the chart and the flame graph share.
// The four scripts are joined into one, in the order model, chart, flame, page.
'use strict';

/** @typedef {{title: string, meaning: string, unit: string}} Measure A unit of "" is bytes. */
/**
 * @typedef {object} Column One moment.
 * @property {number} seconds
 * @property {number} live
 * @property {number} highest The most that was live since the previous column.
 * @property {number} rss
 * @property {number[]} changes Pairs of a stack and its live bytes.
 */
/**
 * @typedef {object} View One kind of memory.
 * @property {string} name
 * @property {number[]} nodes Each stack's innermost node.
 * @property {number[][]} values By measure, then by stack.
 * @property {Column[]} columns
 */
/**
 * @typedef {object} Data
 * @property {string} title
 * @property {string} subject
 * @property {string[]} notes
 * @property {boolean} estimated
 * @property {boolean} compared
 * @property {boolean} sampled
 * @property {string[]} functions
 * @property {boolean[]} wrappers By function: it only passes an allocation on.
 * @property {number[]} callers By node. A caller has a lower number, and 0 is the root.
 * @property {number[]} calls By node: its function.
 * @property {Measure[]} measures
 * @property {number} measure The one to show first.
 * @property {View[]} views
 * @property {number[]} histogram Allocations by the bit length of their size.
 */
/** @typedef {Measure & {values: ArrayLike<number>}} Series A measure with its value for each stack. */

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {Data} */
const data = JSON.parse(byId('data').textContent ?? '');

/**
 * Strings among the children become text, never markup.
 * @param {string} tag
 * @param {...(string|Node)} children
 */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** @param {number} n */
function formatBytes(n) {
  let prefix = -1;
  for (; Math.abs(n) >= 1023.95; prefix++) n /= 1024;
  return prefix < 0 ? `${Math.round(n)} B` : `${n.toFixed(1)} ${'KMGTPE'[prefix]}iB`;
}

/**
 * @param {number} n
 * @param {string} unit
 */
function formatValue(n, unit) {
  const mark = (data.estimated && n !== 0 ? '~' : '') + (data.compared && n > 0 ? '+' : '');
  return mark + (unit ? n.toLocaleString('en-US') : formatBytes(n));
}

/** @param {number} seconds */
function formatTime(seconds) {
  return seconds < 1 ? `${+(seconds * 1000).toPrecision(3)} ms` : `${+seconds.toFixed(2)} s`;
}

/** @param {ArrayLike<number>} values */
function sum(values) {
  let total = 0;
  for (let i = 0; i < values.length; i++) total += values[i];
  return total;
}

/** By node: the innermost function that is no wrapper. */
const blamed = new Uint32Array(data.calls.length);
data.calls.forEach((call, node) => {
  blamed[node] = (data.wrappers[call] && blamed[data.callers[node]]) || call;
});

/** The callees of a node are firstCallee[node], then nextCallee of each; 0 ends the list. */
const firstCallee = new Uint32Array(data.calls.length);
const nextCallee = new Uint32Array(data.calls.length);
for (let node = 1; node < data.calls.length; node++) {
  nextCallee[node] = firstCallee[data.callers[node]];
  firstCallee[data.callers[node]] = node;
}

/**
 * Sums the stacks' values for each node, with all that it calls.
 * @param {View} view
 * @param {ArrayLike<number>} values
 */
function nodeTotals(view, values) {
  const totals = new Float64Array(data.calls.length);
  view.nodes.forEach((node, stack) => { totals[node] += values[stack]; });
  for (let node = totals.length - 1; node > 0; node--) totals[data.callers[node]] += totals[node];
  return totals;
}

/** @type {Uint8Array|undefined} By node: its function is also further out in the stack. */
let recursive;

function findRecursion() {
  const found = new Uint8Array(data.calls.length);
  const open = new Uint32Array(data.functions.length);
  for (let node = firstCallee[0]; node;) {
    found[node] = open[data.calls[node]]++ ? 1 : 0;
    let next = firstCallee[node];
    for (; !next && node; node = data.callers[node]) {
      open[data.calls[node]]--;
      next = nextCallee[node];
    }
    node = next;
  }
  return found;
}

/**
 * Sums the stacks' values for each function: where it is to blame, or anywhere in the stack.
 * @param {View} view
 * @param {ArrayLike<number>} values
 * @param {boolean} inclusive
 */
function functionTotals(view, values, inclusive) {
  const totals = new Float64Array(data.functions.length);
  if (inclusive) {
    const counted = recursive ??= findRecursion();
    nodeTotals(view, values).forEach((value, node) => { if (node && !counted[node]) totals[data.calls[node]] += value; });
  } else {
    view.nodes.forEach((node, stack) => { totals[blamed[node]] += values[stack]; });
  }
  return totals;
}

/**
 * Returns each stack's live bytes at a column.
 * @param {View} view
 * @param {number} column
 */
function liveAt(view, column) {
  const live = new Float64Array(view.nodes.length);
  for (const {changes} of view.columns.slice(0, column + 1)) {
    for (let i = 0; i < changes.length; i += 2) live[changes[i]] = changes[i + 1];
  }
  return live;
}

/**
 * Clears a canvas and fits it to its place on the page and to the screen's pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
function prepare(canvas, height) {
  canvas.style.height = `${height}px`;
  const width = canvas.clientWidth;
  const scale = Math.min(devicePixelRatio, 16384 / height); // browsers refuse a taller canvas
  canvas.width = width * scale;
  canvas.height = height * scale;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  pen.scale(scale, scale);
  pen.font = '12px system-ui, sans-serif';
  pen.textBaseline = 'middle';
  return {pen, width, ink: getComputedStyle(document.body).color};
}

/**
 * @param {MouseEvent} event
 * @param {string} text Empty to hide the tip.
 */
function showTip(event, text) {
  const tip = byId('tip');
  tip.hidden = !text;
  tip.textContent = text;
  tip.style.left = '0';
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${event.clientY + 18 + tip.offsetHeight > innerHeight ? event.clientY - tip.offsetHeight - 8 : event.clientY + 18}px`;
}
