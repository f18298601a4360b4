// Where the resident memory is: a bar of its classes for each census of the largest chosen process.
import {data} from './data.js';
import {button, byId, element, quiet, swatch} from './dom.js';
import {formatBytes, formatShare} from './format.js';
import {timeOfMark} from './marks.js';
import {startOf} from './range.js';
import {go} from './state.js';

/** @type {Record<string, string>} */
const classColours = {
  heap_bytes: '#4e8fe0', pinned_bytes: '#e05f62', allocator_free_bytes: '#f0923b', earlier_heap_bytes: '#d9b53a', mapping_bytes: '#4fb06d',
  stack_bytes: '#9b7be0', data_bytes: '#3db8c2', file_bytes: '#98a2b0', profiler_bytes: '#d97bb8', other_bytes: '#5b6573',
};

/** @type {Record<string, {memory: string, measure: string}|undefined>} The classes that stacks have shares of. */
const classGraphs = {
  heap_bytes: {memory: 'heap', measure: 'resident'},
  pinned_bytes: {memory: 'heap', measure: 'pinned'},
  mapping_bytes: {memory: 'mappings', measure: 'resident'},
};

const wholeRecording = {from: '', to: '', since: '', until: ''};

/** @param {ResidentBar} census Rises and falls both take room. */
const censusWeight = ({classes}) => classes.reduce((weight, {bytes}) => weight + Math.abs(bytes), 0);

/** @param {Process} process */
const largestCensus = ({censuses}) => Math.max(...censuses.map(censusWeight));

/** @param {Process[]} processes */
function largestProcess(processes) {
  const counted = processes.filter(({censuses}) => censuses.length);
  return counted.length ? counted.reduce((best, process) => largestCensus(process) > largestCensus(best) ? process : best) : null;
}

/**
 * Returns the census that was clicked, or else that of a range: the largest in it, or the latest before it.
 * @param {State} state
 * @param {boolean[]} chosen
 * @param {ColumnRange|null} range
 * @param {ColumnRange|null} marks
 * @returns {ResidentBar|null}
 */
export function censusOf(state, chosen, range, marks) {
  const censuses = largestProcess(data.processes.filter((_, process) => chosen[process]))?.censuses ?? [];
  const clicked = censuses.find(({seconds}) => String(seconds) === state.census);
  if (clicked) return clicked;
  if (marks) return censuses.filter(({seconds}) => seconds <= timeOfMark(marks.last)).at(-1) ?? null;
  if (!range) return null;
  const soFar = censuses.filter(({seconds}) => seconds <= data.times[range.last]);
  const inside = soFar.filter(({seconds}) => seconds > startOf(range.first));
  return inside.sort((a, b) => b.total - a.total)[0] ?? soFar.at(-1) ?? null;
}

/**
 * Returns the stacks' shares of a census.
 * @param {View} view
 * @param {ResidentBar} census
 * @returns {(Measure & {values: Float64Array})[]}
 */
export function censusMeasures(view, census) {
  const shares = view.shares[census.number];
  return ['resident', 'pinned'].flatMap((name, column) => data.measures.filter((measure) => measure.name === name).map((measure) => {
    const values = new Float64Array(view.nodes.length);
    for (let i = 0; i < shares.length; i += 3) values[shares[i]] += shares[i + 1 + column];
    return {...measure, meaning: `${name} ${census.when}`, values};
  }));
}

/** @param {Choice} choice */
export function drawResident({chosen, census, range, marks}) {
  const processes = data.processes.filter((_, process) => chosen[process]);
  const process = largestProcess(processes);
  const panel = byId('resident');
  panel.hidden = !process;
  if (!process) return;
  // It comes first once the heap alone would mislead, and stays there, so that a live page does not jump to and fro.
  if (process.censuses.some(({leads}) => leads) && panel.nextElementSibling !== byId('measures')) byId('measures').before(panel);
  const owner = processes.length > 1 ? `, in ${process.name}, the largest process` : '';
  const shown = process.censuses.filter((other) => other === census || other.usual && !range && !marks);
  panel.replaceChildren(...shown.flatMap((census) => [
    element('div', {className: 'bar'}, element('h2', {}, `Resident size: ${residentAmount(census.total)}`), quiet(census.when + owner)),
    censusBar(census, largestCensus(process)),
    element('div', {className: 'group'}, ...census.classes.filter(({bytes}) => bytes).map((part) => classKey(part, census))),
    element('ul', {}, ...census.findings.map((sentence) => element('li', {}, sentence))),
  ]));
  if (!shown.length) panel.append(quiet('No census of the resident memory had been taken by then.'));
}

/** @param {number} bytes The kernel has counted these, so they are no estimate. */
const residentAmount = (bytes) => (data.compared && bytes > 0 ? '+' : '') + formatBytes(bytes);

/**
 * @param {ResidentBar} census
 * @param {number} fullWidth In bytes.
 */
function censusBar(census, fullWidth) {
  return element('div', {className: 'classes'}, ...census.classes.map(({key, title, bytes}) => {
    const part = element('i', {title: `${title}: ${residentAmount(bytes)}`, className: bytes < 0 ? 'fall' : ''});
    part.dataset.class = key;
    part.onclick = graphOpener(key, census);
    if (part.onclick) part.classList.add('opens');
    part.style.cssText = `width:${100 * Math.abs(bytes) / fullWidth}%;background:${classColours[key]}`;
    return part;
  }));
}

/**
 * Returns a class's entry in the legend, as a button if it has a flame graph.
 * @param {Class} part
 * @param {ResidentBar} census
 */
function classKey({key, title, bytes}, census) {
  const label = [swatch(classColours[key]), `${title} `, element('b', {}, residentAmount(bytes)), ' ', quiet(formatShare(bytes, census.total))];
  const open = graphOpener(key, census);
  return open ? button(`${key} ${census.number}`, open, ...label) : element('span', {}, ...label);
}

/**
 * Returns what shows the stacks of a class at a census, or null if it has none.
 * @param {string} key
 * @param {ResidentBar} census
 */
function graphOpener(key, census) {
  const graph = classGraphs[key];
  const hasGraph = graph && data.measures.some(({name}) => name === graph.measure) && data.views.some(({name}) => name === graph.memory);
  return hasGraph ? () => go({...graph, census: census.latest ? '' : String(census.seconds), ...census.latest ? wholeRecording : {}, zoom: '', sort: ''}) : null;
}
