// @ts-check
// The controls, the table and the histogram, and what each change redraws.

const mostTableRows = 300;
const viewPicker = /** @type {HTMLSelectElement} */ (byId('view'));
const directionPicker = /** @type {HTMLSelectElement} */ (byId('direction'));
const searchBox = /** @type {HTMLInputElement} */ (byId('search'));
const inclusiveBox = /** @type {HTMLInputElement} */ (byId('inclusive'));
const chart = new Chart(showRange);
const flame = new Flame();

let view = data.views[0];
/** @type {Series[]} */
let allSeries = [];
let chosen = data.measure;
/** The table's order; column -1 is the name. */
let order = {column: chosen, descending: true};

function showView() {
  view = data.views[viewPicker.selectedIndex];
  byId('over-time').hidden = view.columns.length < 2;
  byId('sizes').hidden = view.name !== 'heap' || !sum(data.histogram);
  chart.show(view);
  showRange(null);
}

/** @param {number[]|null} range The first and last column, or null for the whole recording. */
function showRange(range) {
  const wasRange = !byId('clear-range').hidden;
  chart.range = range;
  byId('clear-range').hidden = !range;
  if (range) {
    const [from, to] = range.map((column) => formatTime(view.columns[column].seconds));
    const [before, after] = range.map((column) => liveAt(view, column));
    allSeries = [
      {title: 'Gained', meaning: `each stack's rise from ${from} to ${to}`, unit: '', values: after.map((n, i) => Math.max(0, n - before[i]))},
      {title: 'Released', meaning: `each stack's fall from ${from} to ${to}`, unit: '', values: after.map((n, i) => Math.max(0, before[i] - n))},
      {title: `Live at ${from}`, meaning: '', unit: '', values: before},
      {title: `Live at ${to}`, meaning: '', unit: '', values: after},
    ];
    byId('range').textContent = `${from} to ${to}`;
  } else {
    allSeries = data.measures.map((measure, i) => ({...measure, values: view.values[i]}));
    byId('range').textContent = 'drag to select a range';
  }
  byId('measures').replaceChildren(...allSeries.map((series, i) =>
    Object.assign(element('button', series.title, element('b', formatValue(sum(series.values), series.unit))), {onclick: () => showMeasure(i)})));
  chart.draw();
  showMeasure(wasRange === !!range ? chosen : range ? 0 : data.measure);
}

/** @param {number} index */
function showMeasure(index) {
  const series = allSeries[chosen = index];
  [...byId('measures').children].forEach((button, i) => button.setAttribute('aria-pressed', String(i === index)));
  byId('flame-title').textContent = series.title;
  byId('flame-meaning').textContent = data.compared ? 'stacks that rose; the table has falls too' : series.meaning;
  order = {column: index, descending: true};
  flame.show(view, series, directionPicker.selectedIndex === 1);
  showSearch();
}

function showSearch() {
  flame.search(searchBox.value);
  flame.draw();
  byId('matched').textContent = flame.matches ? `${formatValue(flame.matchedValue(), flame.unit)} matches` : '';
  showTable();
}

function showTable() {
  const columns = allSeries.map((series) => functionTotals(view, series.values, inclusiveBox.checked));
  const calls = [...data.functions.keys()].filter((call) => (flame.matches?.[call] ?? true) && columns.some((totals) => totals[call]));
  const sign = order.descending ? -1 : 1;
  const totals = columns[order.column];
  calls.sort((a, b) => sign * (totals ? totals[a] - totals[b] : data.functions[a] < data.functions[b] ? -1 : 1));

  const headings = ['Function', ...allSeries.map((series) => series.title)].map((title, i) => {
    const heading = element('th', element('button', title));
    if (order.column === i - 1) heading.setAttribute('aria-sort', order.descending ? 'descending' : 'ascending');
    heading.onclick = () => {
      order = {column: i - 1, descending: order.column === i - 1 ? !order.descending : i > 0};
      showTable();
    };
    return heading;
  });
  const rows = calls.slice(0, mostTableRows).map((call) => {
    const name = data.functions[call];
    const row = element('tr', element('td', name), ...columns.map((column, i) => element('td', formatValue(column[call], allSeries[i].unit))));
    row.title = name;
    row.onclick = () => {
      searchBox.value = searchBox.value === name ? '' : name;
      showSearch();
    };
    return row;
  });
  byId('table').replaceChildren(element('thead', element('tr', ...headings)), element('tbody', ...rows));
  byId('table-count').textContent = calls.length > rows.length ? `the first ${rows.length} of ${calls.length.toLocaleString('en-US')}` : '';
}

function showHistogram() {
  const most = Math.max(...data.histogram);
  data.histogram.forEach((count, bits) => {
    if (!count) return;
    const bar = element('i');
    bar.style.width = `max(1px, ${100 * count / most}%)`;
    const sizes = bits < 2 ? `${bits} B` : `${formatBytes(2 ** (bits - 1))} to under ${formatBytes(2 ** bits)}`;
    byId('histogram').append(element('span', sizes), element('span', formatValue(count, 'allocation')), bar);
  });
}

function redraw() {
  chart.draw();
  flame.draw();
}

document.title = `${data.title} · nativehook`;
byId('title').textContent = data.title;
byId('subject').textContent = data.subject;
byId('notes').append(...data.notes.map((note) => element('li', note)));
viewPicker.append(...data.views.map(({name}) => element('option', name)));
viewPicker.hidden = data.sampled || data.views.length < 2 && view.name === 'heap';
viewPicker.onchange = showView;
directionPicker.onchange = () => showMeasure(chosen);
searchBox.oninput = showSearch;
inclusiveBox.onchange = showTable;
byId('clear-range').onclick = () => showRange(null);
const prefersDark = matchMedia('(prefers-color-scheme: dark)');
byId('theme').onclick = () => {
  const {style} = document.documentElement;
  style.colorScheme = (style.colorScheme ? style.colorScheme === 'dark' : prefersDark.matches) ? 'light' : 'dark';
  redraw();
};
prefersDark.onchange = redraw;
addEventListener('resize', redraw);
showHistogram();
showView();
