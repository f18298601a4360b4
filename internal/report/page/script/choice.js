// Turns the state into what the panels draw. A name that the data lacks falls back to the default.
import {data, eachPair, sum} from './data.js';
import {markMeasures, marksOf} from './marks.js';
import {rangeMeasures, rangeOf} from './range.js';
import {censusMeasures, censusOf} from './resident.js';
import {matchedValues, search} from './search.js';
import {ownNodes, treeOf} from './tree.js';

/**
 * @param {State} asked
 * @returns {Choice}
 */
export function choose(asked) {
  const view = data.views.find(({name}) => name === asked.memory) ?? data.views[0];
  const named = data.processes.map(({key, name, family}) => [key, name, family].includes(asked.process));
  const state = {...asked, process: named.includes(true) ? asked.process : ''};
  const chosen = named.map((isNamed) => isNamed || !state.process);
  const marks = marksOf(state, view);
  const range = marks ? null : rangeOf(state);
  const census = censusOf(state, chosen, range, marks);
  const usual = marks && markMeasures(view, chosen, marks) || range && rangeMeasures(view, chosen, range) ||
    data.measures.map((measure, i) => ({...measure, values: view.values[i]}));
  const ofCensus = census ? censusMeasures(view, census) : [];
  const measures = [...usual.filter(({name}) => !ofCensus.some((other) => other.name === name)), ...ofCensus];
  const allSeries = measures.map((measure) => seriesOf(measure, view, chosen, state.process));
  const series = allSeries.find(({name}) => name === state.measure) ?? firstToShow(allSeries, range, marks);
  const matches = search(state.search);
  const matched = matches && matchedValues(matches, view, series.values);
  const isFoundOnlyInLibrary = Boolean(matched?.all) && !matched?.inOwnFrames;
  // Time that is spent inside a library matters in itself, and memory that it hands out does not.
  const hidesLibrary = state.library ? state.library === 'hide' : !data.sampled && !isFoundOnlyInLibrary;
  const own = ownNodes(view);
  return {
    state, view, chosen, range, marks, census, allSeries, series, hidesLibrary, tree: treeOf(hidesLibrary),
    leaves: hidesLibrary ? own : view.nodes, ownPlaces: own.map((node) => data.nodePlaces[node]), matches, matched,
  };
}

/**
 * @param {Measure & {values: ArrayLike<number>}} measure
 * @param {View} view
 * @param {boolean[]} chosen
 * @param {string} scope
 * @returns {Series}
 */
function seriesOf(measure, view, chosen, scope) {
  if (measure.name === 'peak' && Object.hasOwn(view.peaks, scope)) {
    const {bytes, meaning, shares} = view.peaks[scope];
    const values = new Float64Array(view.nodes.length);
    eachPair(shares, (stack, held) => { values[stack] += held; });
    return {...measure, meaning, values, total: bytes};
  }
  const values = Float64Array.from(measure.values).map((value, stack) => chosen[view.processes[stack]] ? value : 0);
  return {...measure, values, total: sum(values)};
}

/**
 * @param {Series[]} allSeries
 * @param {ColumnRange|null} range
 * @param {ColumnRange|null} marks
 */
function firstToShow(allSeries, range, marks) {
  if (marks) return allSeries[0];
  if (range) {
    const changes = allSeries.filter(({name}) => ['gained', 'released', 'spike'].includes(name));
    return changes.reduce((best, series) => series.total > best.total ? series : best);
  }
  const preferred = allSeries.filter(({name}) => name === data.measure);
  return [...preferred, ...allSeries].find(({values}) => values.some(Boolean)) ?? allSeries[0];
}
