// The figures of the timeline.
import {data, eachPair, labelOf, largest, sum} from './data.js';

export const mostBands = 8;

/** @param {Choice} choice */
export function bandsByProcess({state, chosen}) {
  const several = chosen.filter(Boolean).length > 1;
  return several && state.bands !== 'line';
}

/**
 * Says which group each stack is in.
 * @param {Choice} choice
 * @returns {{groups: ArrayLike<number>, count: number, nameOf: (group: number) => string}}
 */
function groupStacks(choice) {
  if (!bandsByProcess(choice)) return {groups: choice.ownPlaces, count: data.places.length, nameOf: labelOf};
  const tooMany = !choice.state.process && data.processes.length > mostBands;
  const names = data.processes.map(({name, family}) => tooMany ? family : name);
  const groupOf = new Map(names.map((name, process) => [name, process]));
  const groups = choice.view.processes.map((process) => groupOf.get(names[process]) ?? 0);
  return {groups, count: names.length, nameOf: (group) => names[group]};
}

/**
 * Returns the groups that held most, and last the rest.
 * @param {Choice} choice
 * @returns {Band[]}
 */
export function bandsOf(choice) {
  const {view, chosen} = choice;
  const {groups, count, nameOf} = groupStacks(choice);
  /** @type {(pairs: number[], visit: (group: number, bytes: number) => void) => void} */
  const eachChosen = (pairs, visit) => eachPair(pairs, (stack, bytes) => {
    if (chosen[view.processes[stack]]) visit(groups[stack], bytes);
  });

  const live = new Float64Array(count);
  const most = new Float64Array(count);
  for (const {changes, spike} of view.columns) {
    eachChosen(changes, (group, bytes) => { live[group] += bytes; });
    eachChosen(changes, (group) => { most[group] = Math.max(most[group], live[group]); });
    eachChosen(spike, (group, bytes) => { most[group] = Math.max(most[group], live[group] + bytes); });
  }
  const shown = largest(most, mostBands);
  const bandOf = new Uint8Array(count).fill(shown.length);
  shown.forEach((group, band) => { bandOf[group] = band; });

  const zeros = () => view.columns.map(() => 0);
  const bands = [...shown.map(nameOf), 'other'].map((name) => ({name, live: zeros(), spike: zeros()}));
  view.columns.forEach(({changes, spike}, column) => {
    for (const band of bands) band.live[column] = band.live[column - 1] ?? 0;
    eachChosen(changes, (group, bytes) => { bands[bandOf[group]].live[column] += bytes; });
    eachChosen(spike, (group, bytes) => { bands[bandOf[group]].spike[column] += bytes; });
  });
  return bands;
}

/**
 * Sums the spans of the chosen processes for each column.
 * @param {Span[]} spans By process.
 * @param {boolean[]} chosen
 */
export function sumSpans(spans, chosen) {
  const sums = data.times.map(() => 0);
  spans.forEach(({first, values}, process) => {
    if (chosen[process]) values.forEach((value, i) => { sums[first + i] += value; });
  });
  return sums;
}

/**
 * Returns the most that was held in each column.
 * @param {Choice} choice
 * @param {Band[]} bands
 */
export function highestOf({view, chosen, state}, bands) {
  if (!view.highest.length) return view.columns.map((_, i) => sum(bands.map(({live, spike}) => live[i] + spike[i])));
  const ofAll = view.columns.map(({highest}) => highest);
  return state.process ? sumSpans(view.highest, chosen).map((bytes, i) => Math.min(bytes, ofAll[i])) : ofAll;
}
