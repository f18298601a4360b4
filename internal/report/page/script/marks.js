// Marks, and what stayed between two of them.
import {data} from './data.js';
import {byId, fillPicker, input} from './dom.js';
import {go} from './state.js';

const endIsKnown = () => data.live || data.processes.some(({ended}) => ended);

/**
 * @param {State} state
 * @param {View} view
 * @returns {ColumnRange|null}
 */
export function marksOf({since, until}, view) {
  const first = data.marks.findIndex(({name}) => name === since);
  const named = data.marks.findIndex(({name}) => name === until);
  const latest = endIsKnown() ? data.marks.length : data.marks.length - 1;
  const last = named > first ? named : latest;
  return first >= 0 && first < last && view.survivors.length ? {first, last} : null;
}

/**
 * Returns the time of a mark, or of the end.
 * @param {number} mark
 */
export const timeOfMark = (mark) => data.marks[mark]?.seconds ?? data.times[data.times.length - 1];

const nameOfEnd = () => data.live ? 'now' : 'the end';

/** @param {number} mark */
const nameOfMark = (mark) => data.marks[mark]?.name ?? nameOfEnd();

/**
 * @param {View} view
 * @param {boolean[]} chosen
 * @param {ColumnRange} marks
 * @returns {(Measure & {values: Float64Array})[]}
 */
export function markMeasures(view, chosen, {first, last}) {
  const [hasFirst, hasLast] = [first, last].map((mark) => new Set(data.marks[mark]?.processes));
  const [from, to] = [timeOfMark(first), timeOfMark(last)];
  const knowsStart = data.processes.map(({started}, process) => hasFirst.has(process) || started >= from);
  const hasBoth = knowsStart.map((isKnown, process) => isKnown && hasLast.has(process));
  const endedBetween = data.processes.map(({ended}, process) => knowsStart[process] && !hasLast.has(process) && ended > 0 && ended <= to);
  const ranBetween = data.processes.map(({started, rss}) => started < to && data.times[Math.max(0, rss.first + rss.values.length - 1)] > from);
  const [blocks, bytes] = [0, 1].map(() => new Float64Array(view.nodes.length));
  /** @type {(list: number[], counts: boolean[]) => void} */
  const add = (list, counts) => {
    for (let i = 0; i < list.length; i += 4) {
      const [stack, after] = [list[i], list[i + 1]];
      if (after < first || !counts[view.processes[stack]]) continue;
      blocks[stack] += list[i + 2];
      bytes[stack] += list[i + 3];
    }
  };
  add(view.survivors[last], hasBoth);
  add(view.survivors[data.marks.length], endedBetween);
  const leftOut = chosen.filter((isChosen, process) => isChosen && ranBetween[process] && !hasBoth[process] && !endedBetween[process]).length;
  const caveat = leftOut ? `; processes that lack these marks are left out (${leftOut})` : '';
  const meaning = `allocated between ${nameOfMark(first)} and ${nameOfMark(last)}, and still live then${caveat}`;
  return [
    {name: 'stayed', title: 'Stayed', meaning, unit: '', values: bytes},
    {name: 'blocks', title: 'Blocks', meaning, unit: 'block', values: blocks},
  ];
}

/** @param {Choice} choice */
export function drawMarks({marks, view}) {
  const names = data.marks.map(({name}) => [name, name]);
  const hasEnd = endIsKnown();
  const starts = hasEnd ? names : names.slice(0, -1);
  byId('between').hidden = !starts.length || !view.survivors.length;
  fillPicker('since', [['', 'a mark'], ...starts], marks ? nameOfMark(marks.first) : '');
  const ends = marks ? [...names.slice(marks.first + 1), ...hasEnd ? [['', nameOfEnd()]] : []] : [];
  fillPicker('until', ends, data.marks[marks?.last ?? -1]?.name ?? '');
  byId('until').hidden = byId('until-label').hidden = !marks;
}

/**
 * @param {string} since
 * @param {string} until
 */
export function chooseMarks(since, until) {
  go({since, until, from: '', to: '', census: '', measure: '', sort: ''});
}

export function setUpMarks() {
  input('since').onchange = () => chooseMarks(input('since').value, '');
  input('until').onchange = () => chooseMarks(input('since').value, input('until').value);
}
