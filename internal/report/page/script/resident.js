// Where the resident memory is: a bar of its classes for each census of the largest chosen process.
import {data} from './data.js';
import {button, byId, element, quiet, swatch} from './dom.js';
import {formatBytes, formatShare} from './format.js';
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

/** @param {ResidentBar} census Rises and falls both take room. */
const censusWeight = ({classes}) => classes.reduce((weight, {bytes}) => weight + Math.abs(bytes), 0);

/** @param {Process} process */
const largestCensus = ({censuses}) => Math.max(...censuses.map(censusWeight));

/** Puts the panel first if the heap alone would mislead. That is decided once, so a live page does not jump. */
export function setUpResident() {
  const process = largestProcess(data.processes);
  if (process?.censuses.some(({leads}) => leads)) byId('measures').before(byId('resident'));
}

/** @param {Process[]} processes */
function largestProcess(processes) {
  const counted = processes.filter(({censuses}) => censuses.length);
  return counted.length ? counted.reduce((best, process) => largestCensus(process) > largestCensus(best) ? process : best) : null;
}

/** @param {Choice} choice */
export function drawResident({chosen}) {
  const processes = data.processes.filter((_, process) => chosen[process]);
  const process = largestProcess(processes);
  byId('resident').hidden = !process;
  if (!process) return;
  const owner = processes.length > 1 ? `, in ${process.name}, the largest process` : '';
  byId('resident').replaceChildren(...process.censuses.flatMap((census) => [
    element('div', {className: 'bar'}, element('h2', {}, `Resident size: ${residentAmount(census.total)}`), quiet(census.when + owner)),
    censusBar(census, largestCensus(process)),
    element('div', {className: 'group'}, ...census.classes.filter(({bytes}) => bytes).map((part) => classKey(part, census))),
    element('ul', {}, ...census.findings.map((sentence) => element('li', {}, sentence))),
  ]));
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
  const graph = classGraphs[key];
  const hasGraph = graph && data.measures.some(({name}) => name === graph.measure) && data.views.some(({name}) => name === graph.memory);
  if (!hasGraph) return element('span', {}, ...label);
  return button(`${key} ${census.when}`, () => go({...graph, from: '', to: '', since: '', until: '', zoom: '', sort: ''}), ...label);
}
