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
  go({from, to: range ? String(data.times[range.last]) : '', since: '', until: '', census: '', measure: '', sort: ''}, gesture);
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
 * Returns the column in which the chosen processes held most, spike included.
 * @param {View} view
 * @param {boolean[]} chosen
 * @param {ColumnRange} range
 */
function highestColumn(view, chosen, {first, last}) {
  /** @param {number[]} pairs */
  const sumOfChosen = (pairs) => {
    let total = 0;
    eachPair(pairs, (stack, bytes) => { total += chosen[view.processes[stack]] ? bytes : 0; });
    return total;
  };
  let live = 0;
  const tops = view.columns.slice(0, last + 1).map(({changes, spike}) => (live += sumOfChosen(changes)) + sumOfChosen(spike));
  return tops.indexOf(Math.max(...tops.slice(first)), first);
}

/**
 * Returns what was held at the top of a range and at neither of its ends. It may have lasted for several columns.
 * @param {View} view
 * @param {boolean[]} chosen
 * @param {ColumnRange} range
 * @param {Float64Array[]} ends
 * @returns {(Measure & {values: Float64Array})[]} One measure, or none.
 */
function spikeIn(view, chosen, range, [before, after]) {
  const column = highestColumn(view, chosen, range);
  const atTop = liveAt(view, column);
  eachPair(view.columns[column].spike, (stack, bytes) => { atTop[stack] += bytes; });
  const values = atTop.map((bytes, stack) => chosen[view.processes[stack]] ? Math.max(0, bytes - Math.max(before[stack], after[stack])) : 0);
  if (!sum(values)) return [];
  const when = `between ${formatTime(startOf(column))} and ${formatTime(data.times[column])}`;
  const guess = view.columns[column].guessed ? '; estimated from what each stack allocated and freed then' : '';
  return [{name: 'spike', title: 'Spike', meaning: `held at the top, ${when}, and at neither end of the range${guess}`, unit: '', values}];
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
    ...spikeIn(view, chosen, range, [before, after]),
    {name: 'before', title: `Live at ${from}`, meaning: 'when the range began', unit: '', values: before},
    {name: 'after', title: `Live at ${to}`, meaning: 'when the range ended', unit: '', values: after},
  ];
}
