// A range of the timeline, and what happened in it.
import {data, eachPair, sum} from './data.js';
import {formatTime} from './format.js';
import {go} from './state.js';

/** @param {number} column */
export const startOf = (column) => column > 0 ? data.times[column - 1] : data.start;

/**
 * Returns the column that a time falls in, or the last.
 * @param {number} seconds
 */
export function columnAt(seconds) {
  const column = data.times.findIndex((end) => end >= seconds);
  return column < 0 ? data.times.length - 1 : column;
}

/**
 * @param {State} state
 * @returns {ColumnRange|null}
 */
export function rangeOf({from, to}) {
  if (!from && !to) return null;
  const first = from ? data.times.findIndex((end) => end > Number(from)) : 0;
  const last = to ? columnAt(Number(to)) : data.times.length - 1;
  return first >= 0 && first <= last ? {first, last} : null;
}

/**
 * @param {ColumnRange|null} range
 * @param {string} [gesture]
 */
export function chooseRange(range, gesture) {
  const from = range ? String(range.first ? startOf(range.first) : '') : '';
  go({from, to: range ? String(data.times[range.last]) : '', since: '', until: '', measure: '', sort: ''}, gesture);
}

/**
 * Returns each stack's live bytes at the end of a column.
 * @param {View} view
 * @param {number} column
 */
function liveAt(view, column) {
  const live = new Float64Array(view.nodes.length);
  for (const {changes} of view.columns.slice(0, column + 1)) eachPair(changes, (stack, bytes) => { live[stack] += bytes; });
  return live;
}

/**
 * Returns the highest spike of the chosen processes in a range.
 * @param {View} view
 * @param {boolean[]} chosen
 * @param {ColumnRange} range
 * @returns {(Measure & {values: Float64Array})[]} One measure, or none.
 */
function spikeIn(view, chosen, {first, last}) {
  const heights = view.columns.slice(first, last + 1).map(({spike}) => {
    let height = 0;
    eachPair(spike, (stack, bytes) => { height += chosen[view.processes[stack]] ? bytes : 0; });
    return height;
  });
  if (!sum(heights)) return [];
  const column = first + heights.indexOf(Math.max(...heights));
  const values = new Float64Array(view.nodes.length);
  eachPair(view.columns[column].spike, (stack, bytes) => { values[stack] += bytes; });
  const when = `between ${formatTime(startOf(column))} and ${formatTime(data.times[column])}`;
  const guess = view.columns[column].guessed ? '; estimated from what each stack allocated and freed then' : '';
  return [{name: 'spike', title: 'Spike', meaning: `held briefly ${when}${guess}`, unit: '', values}];
}

/**
 * Returns the measures of a range.
 * @param {View} view
 * @param {boolean[]} chosen
 * @param {ColumnRange} range
 * @returns {(Measure & {values: Float64Array})[]}
 */
export function rangeMeasures(view, chosen, range) {
  const [before, after] = [liveAt(view, range.first - 1), liveAt(view, range.last)];
  const [from, to] = [formatTime(startOf(range.first)), formatTime(data.times[range.last])];
  const rises = after.map((bytes, stack) => Math.max(0, bytes - before[stack]));
  const falls = after.map((bytes, stack) => Math.max(0, before[stack] - bytes));
  return [
    {name: 'gained', title: 'Gained', meaning: `each stack's rise from ${from} to ${to}`, unit: '', values: rises},
    {name: 'released', title: 'Released', meaning: `each stack's fall from ${from} to ${to}`, unit: '', values: falls},
    ...spikeIn(view, chosen, range),
    {name: 'before', title: `Live at ${from}`, meaning: 'when the range began', unit: '', values: before},
    {name: 'after', title: `Live at ${to}`, meaning: 'when the range ended', unit: '', values: after},
  ];
}
