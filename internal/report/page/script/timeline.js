// Live bytes over time, stacked by line or by process. The pointer and the keys choose a range.
import {bandsByProcess, bandsOf, highestOf, sumSpans} from './bands.js';
import {data, sum} from './data.js';
import {byId, element, fillPicker, input, shape, showTip, swatch} from './dom.js';
import {formatBytes, formatTime, formatValue} from './format.js';
import {timeOfMark} from './marks.js';
import {chooseRange, columnAt, startOf} from './range.js';
import {go} from './state.js';

const bandColours = ['#4e8fe0', '#f0923b', '#4fb06d', '#e05f62', '#9b7be0', '#3db8c2', '#d9b53a', '#d97bb8'];
const otherColour = '#98a2b088';
const plot = {height: 200, left: 66, right: 8, top: 16, floor: 178};

/** What is drawn now. */
let chart = {
  width: 0, most: 1, showsRSS: false, range: /** @type {ColumnRange|null} */ (null),
  bands: /** @type {Band[]} */ ([]), highest: /** @type {number[]} */ ([]), rss: /** @type {number[]} */ ([]),
};
/** The column at which a drag began, or -1. */
let dragStart = -1;

const timeSpan = () => data.times[data.times.length - 1] - data.start || 1;
const plotWidth = () => chart.width - plot.left - plot.right;
/** @param {number} seconds */
const xOf = (seconds) => plot.left + plotWidth() * (seconds - data.start) / timeSpan();
/** @param {number} bytes */
const yOf = (bytes) => plot.floor - (plot.floor - plot.top) * Math.min(1, bytes / chart.most);
/** @param {number} band */
const bandColour = (band) => band < chart.bands.length - 1 ? bandColours[band] : otherColour;

const isDragging = () => dragStart >= 0;

/** @param {Choice} choice */
export function drawTimeline(choice) {
  byId('over-time').hidden = data.times.length < 2;
  if (data.times.length < 2) return;
  const bands = bandsOf(choice);
  const highest = highestOf(choice, bands);
  const rss = sumSpans(data.processes.map(({rss}) => rss), choice.chosen);
  const dwarfsTheRest = Math.max(...rss) > 4 * Math.max(...highest);
  const showsRSS = choice.state.rss ? choice.state.rss === 'show' : !dwarfsTheRest;
  const most = Math.max(1, ...highest, ...showsRSS ? rss : []);
  chart = {width: byId('chart').clientWidth, most, range: choice.range, bands, highest, rss, showsRSS};
  byId('rss-label').hidden = !sum(rss);
  input('rss').checked = showsRSS;
  const shade = shape('rect', {id: 'shade', y: plot.top, height: plot.floor - plot.top});
  byId('chart').replaceChildren(shape('svg', {width: chart.width, height: plot.height}, ...axes(), ...areas(), ...outlines(), ...markLines(), shade));
  const {range, marks} = choice;
  shadeRange(range);
  if (marks) shadeTimes(timeOfMark(marks.first), timeOfMark(marks.last));

  byId('range').textContent = range ? `${formatTime(startOf(range.first))} to ${formatTime(data.times[range.last])}` : 'click a spike, or drag a range';
  byId('clear-range').hidden = !range && !marks;
  const several = choice.chosen.filter(Boolean).length > 1;
  fillPicker('bands', several ? [['process', 'By process'], ['line', 'By line']] : [], bandsByProcess(choice) ? 'process' : 'line');
  const keys = bands.map(({name}, band) => element('span', {title: name}, swatch(bandColour(band)), name));
  const lines = ['── highest', ...showsRSS && sum(rss) ? ['╌╌ resident (RSS)'] : []].map((text) => element('span', {}, text));
  byId('legend').replaceChildren(...keys.filter((_, band) => sum(bands[band].live) + sum(bands[band].spike)), ...lines);
}

function axes() {
  const parts = [];
  const byteStep = 2 ** Math.max(0, Math.ceil(Math.log2(chart.most / 5)));
  for (let bytes = 0; bytes <= chart.most; bytes += byteStep) {
    parts.push(shape('path', {class: 'grid', d: `M${plot.left},${yOf(bytes)}h${plotWidth()}`}));
    parts.push(shape('text', {x: plot.left - 6, y: yOf(bytes) + 4, 'text-anchor': 'end'}, formatBytes(bytes)));
  }
  const least = timeSpan() / Math.max(2, chart.width / 110);
  const roundSteps = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(least)));
  const timeStep = roundSteps.find((step) => step >= least) ?? least;
  for (let tick = Math.ceil(data.start / timeStep); xOf(tick * timeStep) < chart.width - 24; tick++) {
    parts.push(shape('text', {x: xOf(tick * timeStep), y: plot.floor + 16, 'text-anchor': 'middle'}, formatTime(tick * timeStep)));
  }
  return parts;
}

/** Stacks the bands, and above them each spike as a bar over its interval. */
function areas() {
  const tops = data.times.map(() => 0);
  const edge = () => [`${plot.left},${plot.floor}`, ...tops.map((bytes, column) => `${xOf(data.times[column])},${yOf(bytes)}`)];
  const layers = chart.bands.map(({live}, band) => {
    const below = edge().reverse();
    live.forEach((bytes, column) => { tops[column] += bytes; });
    return shape('polygon', {fill: bandColour(band), points: [...edge(), ...below].join(' ')});
  });
  const bars = chart.bands.flatMap(({spike}, band) => spike.flatMap((bytes, column) => {
    if (!bytes) return [];
    const foot = yOf(tops[column]);
    tops[column] = Math.min(tops[column] + bytes, chart.highest[column]); // an estimate may be too large
    const x = xOf(startOf(column));
    const width = Math.max(2, xOf(data.times[column]) - x);
    return shape('rect', {class: 'spike', fill: bandColour(band), x, width, y: yOf(tops[column]), height: Math.max(0, foot - yOf(tops[column]))});
  }));
  return [...bars, ...layers];
}

function outlines() {
  const steps = chart.highest.map((bytes, column) => `${xOf(startOf(column))},${yOf(bytes)} ${xOf(data.times[column])},${yOf(bytes)}`);
  const resident = chart.rss.map((bytes, column) => bytes && chart.showsRSS ? `${xOf(data.times[column])},${yOf(bytes)}` : '');
  return [shape('polyline', {class: 'highest', points: steps.join(' ')}), shape('polyline', {class: 'rss', points: resident.join(' ').trim()})];
}

/** Gives a mark its name where that has room. */
function markLines() {
  const letterWidth = 7;
  let taken = 0;
  return data.marks.flatMap(({name, seconds}) => {
    const x = xOf(seconds);
    const line = shape('path', {class: 'mark', d: `M${x},${plot.top - 3}V${plot.floor}`});
    const left = Math.min(x - 2, chart.width - name.length * letterWidth);
    if (left < taken) return [line];
    taken = left + name.length * letterWidth;
    return [line, shape('text', {class: 'mark-name', x: left, y: plot.top - 6}, name)];
  });
}

/**
 * @param {number} from
 * @param {number} to
 */
function shadeTimes(from, to) {
  byId('shade').setAttribute('x', String(xOf(from)));
  byId('shade').setAttribute('width', String(Math.max(2, xOf(to) - xOf(from))));
}

/** @param {ColumnRange|null} range */
function shadeRange(range) {
  if (range) shadeTimes(startOf(range.first), data.times[range.last]);
}

/**
 * Returns the column under the pointer. A spike draws it from a few pixels away, since it may be thinner than one.
 * @param {MouseEvent} event
 */
function columnUnder(event) {
  const reach = 4;
  const x = event.clientX - byId('chart').getBoundingClientRect().left;
  const [first, under, last] = [x - reach, x, x + reach].map((at) => columnAt(data.start + timeSpan() * (at - plot.left) / plotWidth()));
  /** @param {number} column */
  const spikeAt = (column) => sum(chart.bands.map(({spike}) => spike[column]));
  let best = under;
  for (let column = first; column <= last; column++) {
    if (spikeAt(column) && chart.highest[column] > chart.highest[best]) best = column;
  }
  return best;
}

/** @param {number} column */
function describeColumn(column) {
  const live = sum(chart.bands.map((band) => band.live[column]));
  const resident = chart.rss[column] ? `, ${formatBytes(chart.rss[column])} resident` : '';
  const held = chart.bands.filter((band) => band.live[column]).map((band) => `${formatValue(band.live[column], '')}  ${band.name}`);
  const brief = chart.bands.filter((band) => band.spike[column]).map((band) => `${formatValue(band.spike[column], '')} briefly  ${band.name}`);
  const heading = `${formatTime(data.times[column])}: ${formatValue(live, '')} live, ${formatValue(chart.highest[column], '')} at most${resident}`;
  return [heading, ...brief, ...held].join('\n');
}

/**
 * Returns the range after a key, or undefined if the key means nothing here.
 * @param {KeyboardEvent} event
 * @returns {ColumnRange|null|undefined}
 */
function rangeAfterKey({key, shiftKey}) {
  const end = data.times.length - 1;
  const {first, last} = chart.range ?? {first: 0, last: -1};
  const left = shiftKey ? first : last;
  /** @type {Record<string, number|undefined>} */
  const targets = {
    ArrowLeft: left - 1, ArrowRight: last + 1, PageUp: left - 10, PageDown: last + 10, Home: 0, End: end,
    Enter: chart.highest.indexOf(Math.max(...chart.highest)),
  };
  const target = targets[key];
  if (target === undefined) return key === 'Escape' ? null : undefined;
  const column = Math.max(0, Math.min(target, end));
  return shiftKey && chart.range ? {first: Math.min(first, column), last: Math.max(last, column)} : {first: column, last: column};
}

export function setUpTimeline() {
  const area = byId('chart');
  /** @param {MouseEvent} event */
  const dragged = (event) => ({first: Math.min(dragStart, columnUnder(event)), last: Math.max(dragStart, columnUnder(event))});
  area.onpointerdown = (event) => {
    dragStart = columnUnder(event);
    area.setPointerCapture(event.pointerId);
  };
  area.onpointermove = (event) => {
    if (isDragging()) shadeRange(dragged(event));
    showTip(event, describeColumn(columnUnder(event)));
  };
  area.onpointerup = (event) => {
    if (isDragging()) chooseRange(dragged(event));
  };
  area.onlostpointercapture = () => { dragStart = -1; };
  area.onpointerleave = (event) => showTip(event, '');
  area.onkeydown = (event) => {
    const range = rangeAfterKey(event);
    if (range === undefined || event.altKey) return;
    event.preventDefault();
    chooseRange(range, 'range keys');
  };
  byId('clear-range').onclick = () => chooseRange(null);
  input('bands').onchange = () => go({bands: input('bands').value});
  input('rss').onchange = () => go({rss: input('rss').checked ? 'show' : 'hide'});
}
