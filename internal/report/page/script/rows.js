// The rows of each table.
import {data, describePlace, functionKey, functionNamed, functionOf, whereIs} from './data.js';
import {formatBytes} from './format.js';
import {go} from './state.js';
import {askingNodes} from './tree.js';

/**
 * Sums each series by a key of the stacks, and returns the keys that have anything.
 * @param {ArrayLike<number>[]} columns By series, then by stack.
 * @param {number} keyCount
 * @param {(stack: number, count: (key: number) => void) => void} keysOf A key counts once for a stack, even in a recursion.
 */
function sumByKey(columns, keyCount, keysOf) {
  const sums = columns.map(() => new Float64Array(keyCount));
  const lastCounted = new Int32Array(keyCount).fill(-1);
  let stack = 0;
  /** @param {number} key */
  const count = (key) => {
    if (lastCounted[key] === stack) return;
    lastCounted[key] = stack;
    for (let i = 0; i < columns.length; i++) sums[i][key] += columns[i][stack];
  };
  for (; stack < columns[0].length; stack++) keysOf(stack, count);
  const keys = [...lastCounted.keys()].filter((key) => sums.some((column) => column[key]));
  return keys.map((key) => ({key, values: sums.map((column) => column[key])}));
}

/**
 * Sums by a key of each stack's innermost place, or of all its places, and keeps what the search matches.
 * @param {Choice} choice
 * @param {number[]} keys By place.
 */
function sumByPlace(choice, keys) {
  const {allSeries, tree, leaves, matches} = choice;
  const isInclusive = includesCallees(choice);
  const sums = sumByKey(allSeries.map(({values}) => values), data.places.length, (stack, count) => {
    for (let node = leaves[stack]; node; node = isInclusive ? tree.callers[node] : 0) count(keys[data.nodePlaces[node]]);
  });
  const matched = new Set(matches && keys.filter((_, place) => matches[place]));
  return sums.filter(({key}) => !matches || matched.has(key));
}

/**
 * A search for a function that only calls others would otherwise find no row.
 * @param {Choice} choice
 */
export function includesCallees({state, matches, matched, leaves, series}) {
  if (state.inclusive) return state.inclusive === 'yes';
  return Boolean(matches && matched?.all && !series.values.some((value, stack) => value && matches[data.nodePlaces[leaves[stack]]]));
}

/**
 * Gives each place the first place that has the same value.
 * @param {(place: Place) => unknown} valueOf
 */
function firstAlike(valueOf) {
  /** @type {Map<unknown, number>} */
  const firsts = new Map();
  return data.places.map((place, index) => {
    if (!firsts.has(valueOf(place))) firsts.set(valueOf(place), index);
    return firsts.get(valueOf(place)) ?? index;
  });
}

/**
 * @param {Choice} choice
 * @param {boolean} byLine
 * @returns {Table}
 */
function codeTable(choice, byLine) {
  const keys = byLine ? [...data.places.keys()] : firstAlike((place) => place.function);
  const chosen = functionNamed(choice.state.function);
  const rows = sumByPlace(choice, keys).map(({key, values}) => {
    const name = functionOf(key);
    const detail = byLine ? whereIs(key) : whereIs(key).replace(/:\d+$/, '');
    return {name, detail, tip: describePlace(key), values, pressed: data.places[key].function === chosen, choose: () => go({function: functionKey(key)})};
  });
  return {columns: choice.allSeries, rows};
}

/**
 * @param {Choice} choice
 * @returns {Table}
 */
function libraryTable(choice) {
  const ofAskers = choice.hidesLibrary && !data.scripts ? {...choice, ...askingNodes(choice.view)} : choice;
  const sums = sumByPlace(ofAskers, firstAlike((place) => place.module));
  return {columns: choice.allSeries, rows: sums.map(({key, values}) => ({name: data.places[key].module ?? '[unknown]', values}))};
}

/**
 * @param {Choice} choice
 * @returns {Table}
 */
function tagTable({allSeries, view}) {
  const sums = sumByKey(allSeries.map(({values}) => values), data.tags.length, (stack, count) => count(view.tags[stack]));
  return {columns: allSeries, rows: sums.map(({key, values}) => ({name: data.tags[key] || '[no tag]', values}))};
}

/**
 * Lists every process with its own peak, whichever is chosen.
 * @param {Choice} choice
 * @returns {Table}
 */
function processTable({view, range, marks, allSeries, state}) {
  const columns = range || marks ? allSeries.map(({values}) => values) : view.values;
  const sums = sumByKey(columns, data.processes.length, (stack, count) => count(view.processes[stack]));
  const rows = sums.map(({key, values}) => {
    const process = data.processes[key];
    const pressed = [process.key, process.name].includes(state.process);
    return {name: process.name, values, pressed, choose: () => go({process: pressed ? '' : process.key, zoom: '', census: ''})};
  });
  return {columns: range || marks ? allSeries : data.measures, rows};
}

/**
 * @param {Choice} choice
 * @returns {Table}
 */
function threadTable({chosen}) {
  /** @param {number} i */
  const isKept = (i) => ['leaked', 'peak', 'allocated', 'count', 'temporary', 'period'].includes(data.measures[i].name);
  const rows = data.processes.filter((_, process) => chosen[process]).flatMap((process) => process.threads.map(({name, values}) =>
    ({name, detail: data.processes.length > 1 ? process.name : '', values: values.filter((_, i) => isKept(i))})));
  return {columns: data.measures.filter((_, i) => isKept(i)), rows};
}

/**
 * @param {Choice} choice
 * @returns {Table}
 */
function sizeTable({chosen}) {
  const counts = new Float64Array(65);
  data.processes.forEach(({histogram}, process) => {
    if (chosen[process]) histogram.forEach((count, bits) => { counts[bits] += count; });
  });
  const rows = [...counts.keys()].filter((bits) => counts[bits]).map((bits) => {
    const name = bits < 2 ? `${bits} B` : `${formatBytes(2 ** (bits - 1))} to under ${formatBytes(2 ** bits)}`;
    return {name, values: [counts[bits]]};
  });
  return {columns: [{name: 'count', title: 'Allocations', meaning: '', unit: 'allocation'}], rows, ordered: true};
}

/**
 * Returns the tables that have something to show.
 * @param {Choice} choice
 * @returns {{name: string, title: string, heading: string, ofCode?: boolean, build: () => Table}[]}
 */
export function tablesFor(choice) {
  // Threads and sizes are known only for the heap, and only for the whole recording.
  const isWholeHeap = choice.view.name === 'heap' && !choice.range && !choice.marks;
  return [
    {name: '', title: 'Lines', heading: 'Line', ofCode: true, build: () => codeTable(choice, true), shown: true},
    {name: 'functions', title: 'Functions', heading: 'Function', ofCode: true, build: () => codeTable(choice, false), shown: true},
    {name: 'libraries', title: 'Libraries', heading: 'Library', ofCode: true, build: () => libraryTable(choice), shown: true},
    {name: 'tags', title: 'Tags', heading: 'Tag', build: () => tagTable(choice), shown: choice.view.tags.some(Boolean)},
    {name: 'processes', title: 'Processes', heading: 'Process', build: () => processTable(choice), shown: data.processes.length > 1},
    {name: 'threads', title: 'Threads', heading: 'Thread', build: () => threadTable(choice), shown: isWholeHeap && data.processes.some(({threads}) => threads.length)},
    {name: 'sizes', title: 'Sizes', heading: 'Size', build: () => sizeTable(choice), shown: isWholeHeap && data.processes.some(({histogram}) => histogram.length)},
  ].filter(({shown}) => shown);
}
