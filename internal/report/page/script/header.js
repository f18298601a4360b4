// The top of the page: what was recorded, what to know about it, and the choice of memory, process and measure.
import {data} from './data.js';
import {button, byId, element, fillPicker, quiet} from './dom.js';
import {formatValue} from './format.js';
import {go} from './state.js';

const mostListedProcesses = 2000;

export function setUpHeader() {
  for (const key of /** @type {const} */ (['memory', 'process'])) {
    const picker = /** @type {HTMLSelectElement} */ (byId(key));
    picker.onchange = () => go({[key]: picker.value, zoom: '', census: ''});
  }
  byId('theme').onclick = () => {
    const {colorScheme} = document.documentElement.style;
    const isDark = colorScheme ? colorScheme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
    go({theme: isDark ? 'light' : 'dark'}, 'theme');
  };
  /** @type {HTMLDetailsElement} */ (byId('notes')).open = data.notes.length <= 3;
}

/** @param {Choice} choice */
export function drawHeader(choice) {
  document.title = `${data.title} · nativehook`;
  document.documentElement.style.colorScheme = ['light', 'dark'].includes(choice.state.theme) ? choice.state.theme : '';
  byId('title').textContent = data.title;
  byId('subject').textContent = data.subject;
  fillPicker('memory', data.views.map(({name}) => [name, name]), choice.view.name);
  fillPicker('process', processOptions(choice), data.processes.find(({name}) => name === choice.state.process)?.key ?? choice.state.process);
  byId('unrecorded').replaceChildren(...data.unrecorded.map((text) => element('li', {}, `Not recorded: ${text}`)));
  byId('notes').hidden = !data.notes.length;
  byId('note-count').textContent = data.notes.length === 1 ? '1 note' : `${data.notes.length} notes`;
  byId('note-list').replaceChildren(...data.notes.map((note) => element('li', {}, note)));
  byId('measures').replaceChildren(...choice.allSeries.map((series) => tile(series, series === choice.series)));
}

/** @param {Choice} choice */
function processOptions({chosen, state}) {
  const options = [['', `All ${data.processes.length} processes`]];
  if (data.processes.length < 2) return options;
  /** @type {Map<string, number>} */
  const sizes = new Map();
  for (const {family} of data.processes) sizes.set(family, (sizes.get(family) ?? 0) + 1);
  for (const [family, size] of sizes) {
    if (size > 1) options.push([family, `${family} (${size} processes)`]);
  }
  const listed = data.processes.filter((_, process) => process < mostListedProcesses || state.process && chosen[process]);
  return [...options, ...listed.map(({key, name}) => [key, name])];
}

/**
 * @param {Series} series
 * @param {boolean} isChosen
 */
function tile({name, title, meaning, unit, values, total}, isChosen) {
  const made = button(`measure ${name}`, () => go({measure: name, sort: ''}), title, element('b', {}, formatValue(total, unit)));
  made.title = meaning;
  made.ariaPressed = String(isChosen);
  if (data.compared) {
    const rises = values.reduce((rise, value) => rise + Math.max(0, value), 0);
    const falls = values.reduce((fall, value) => fall + Math.min(0, value), 0);
    made.append(quiet(`${formatValue(rises, unit)} / ${formatValue(falls, unit)}`));
  }
  return made;
}
