// The sortable table, and the tabs that choose what it lists.
import {button, byId, element, input} from './dom.js';
import {formatValue} from './format.js';
import {includesCallees, tablesFor} from './rows.js';
import {go} from './state.js';

const mostRows = 200;

/** @param {Choice} choice */
export function drawTable(choice) {
  const {state} = choice;
  const tables = tablesFor(choice);
  const table = tables.find(({name}) => name === state.table) ?? tables[0];
  byId('tabs').replaceChildren(...tables.map(({name, title}) =>
    Object.assign(button(`tab ${name}`, () => go({table: name, sort: ''}), title), {ariaPressed: String(name === table.name)})));
  byId('inclusive-label').hidden = !table.ofCode;
  input('inclusive').checked = includesCallees(choice);

  const {columns, rows, ordered} = withColumnFirst(table.build(), choice.series.name);
  const reversed = state.sort.startsWith('-');
  const asked = state.sort.replace(/^-/, '') || choice.series.name;
  const sortBy = asked === 'name' ? -1 : Math.max(0, columns.findIndex(({name}) => name === asked));
  const isSorted = !ordered || state.sort;
  if (isSorted) {
    rows.sort((a, b) => sortBy < 0 ? a.name.localeCompare(b.name) : Math.abs(b.values[sortBy]) - Math.abs(a.values[sortBy]));
    if (reversed) rows.reverse();
  }

  const headings = [{name: 'name', title: table.heading}, ...columns].map(({name, title}, i) => {
    const sorts = isSorted && i - 1 === sortBy;
    const heading = element('th', {}, button(`sort ${name}`, () => go({sort: sorts && !reversed ? `-${name}` : name}), title));
    if (sorts) heading.ariaSort = (sortBy < 0) === reversed ? 'descending' : 'ascending';
    return heading;
  });
  const shown = rows.slice(0, mostRows);
  const barColumn = Math.max(0, sortBy);
  const longestBar = Math.max(1, ...shown.map(({values}) => Math.abs(values[barColumn])));
  const body = shown.map((row, i) => tableRow(row, columns, row.values[barColumn] / longestBar, i === 0));
  byId('table').replaceChildren(element('thead', {}, element('tr', {}, ...headings)), element('tbody', {}, ...body));
  byId('table-count').textContent = rows.length > shown.length ? `the first ${shown.length} of ${rows.length.toLocaleString('en-US')}; search for others` : '';
}

/**
 * Keeps the chosen measure in sight in a narrow window.
 * @param {Table} table
 * @param {string} name
 * @returns {Table}
 */
function withColumnFirst(table, name) {
  const index = Math.max(0, table.columns.findIndex((column) => column.name === name));
  /** @type {<T>(list: T[]) => T[]} */
  const reorder = (list) => [list[index], ...list.slice(0, index), ...list.slice(index + 1)];
  return {...table, columns: reorder(table.columns), rows: table.rows.map((row) => ({...row, values: reorder(row.values)}))};
}

/**
 * @param {Row} row
 * @param {Measure[]} columns
 * @param {number} bar From -1 to 1.
 * @param {boolean} isFirst Tab stops at the first row only, and the arrows lead to the others.
 */
function tableRow({name, detail, tip, values, pressed, choose}, columns, bar, isFirst) {
  const label = button(`row ${name} ${detail}`, () => choose?.(), element('span', {className: 'name'}, name), ' ', element('span', {className: 'where'}, detail ?? ''));
  label.tabIndex = isFirst ? 0 : -1;
  const first = element('td', {title: tip ?? name, className: bar < 0 ? 'fall' : ''}, label);
  first.style.setProperty('--bar', `${100 * Math.abs(bar)}%`);
  const cells = values.map((value, i) => element('td', {className: value ? '' : 'quiet'}, formatValue(value, columns[i].unit)));
  return element('tr', {className: pressed ? 'pressed' : ''}, first, ...cells);
}

export function setUpTable() {
  input('inclusive').onchange = () => go({inclusive: input('inclusive').checked ? 'yes' : 'no'});
  byId('table').onkeydown = (event) => {
    const row = /** @type {HTMLElement} */ (event.target).closest('tbody tr');
    if (!row || event.key !== 'ArrowDown' && event.key !== 'ArrowUp') return;
    event.preventDefault();
    const next = event.key === 'ArrowDown' ? row.nextElementSibling : row.previousElementSibling;
    next?.querySelector('button')?.focus();
  };
}
