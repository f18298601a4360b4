// @ts-check
// Live bytes over time, stacked by the functions that held most. Dragging selects a range.

const bandColours = ['#4e8fe0', '#f0923b', '#4fb06d', '#e05f62', '#9b7be0', '#3db8c2', '#d9b53a', '#d97bb8'];
const otherColour = '#98a2b055';
const chartBox = {height: 190, left: 70, right: 10, top: 8, bottom: 22};

class Chart {
  /** @param {(range: number[]|null) => void} onRange Hears of the first and last column chosen. */
  constructor(onRange) {
    this.canvas = /** @type {HTMLCanvasElement} */ (byId('chart'));
    /** @type {Column[]} */
    this.columns = [];
    /** @type {{name: string, values: number[]}[]} */
    this.bands = [];
    /** @type {number[]|null} */
    this.range = null;
    let anchor = -1;
    this.canvas.onpointerdown = (event) => {
      anchor = this.columnAt(event);
      this.canvas.setPointerCapture(event.pointerId);
    };
    /** @param {PointerEvent} event */
    const drag = (event) => {
      const column = this.columnAt(event);
      this.range = column === anchor ? null : [Math.min(anchor, column), Math.max(anchor, column)];
      this.draw();
    };
    this.canvas.onpointermove = (event) => {
      if (anchor >= 0) drag(event);
      showTip(event, this.describe(this.columnAt(event)));
    };
    this.canvas.onpointerup = (event) => {
      if (anchor < 0) return;
      drag(event);
      anchor = -1;
      onRange(this.range);
    };
    this.canvas.onpointercancel = () => { anchor = -1; };
    this.canvas.onpointerleave = (event) => showTip(event, '');
  }

  /** @param {View} view */
  show(view) {
    /** @param {(totals: Float64Array, changed: number[]) => void} visit Gets the live bytes by function at each column. */
    const replay = (visit) => {
      const live = new Float64Array(view.nodes.length);
      const totals = new Float64Array(data.functions.length);
      for (const {changes} of view.columns) {
        const changed = [];
        for (let i = 0; i < changes.length; i += 2) {
          const call = blamed[view.nodes[changes[i]]];
          totals[call] += changes[i + 1] - live[changes[i]];
          live[changes[i]] = changes[i + 1];
          changed.push(call);
        }
        visit(totals, changed);
      }
    };
    const highest = new Float64Array(data.functions.length);
    replay((totals, changed) => changed.forEach((call) => { highest[call] = Math.max(highest[call], totals[call]); }));
    const largest = [...highest.keys()].filter((call) => highest[call] > 0).sort((a, b) => highest[b] - highest[a]).slice(0, bandColours.length);
    this.bands = largest.map((call) => ({name: data.functions[call], values: []}));
    replay((totals) => largest.forEach((call, band) => this.bands[band].values.push(totals[call])));
    this.columns = view.columns;
    this.range = null;

    const keys = [...this.bands.map((band, i) => [bandColours[i], band.name]), [otherColour, 'other']];
    byId('legend').replaceChildren(...keys.map(([colour, name]) => {
      const swatch = element('i');
      swatch.style.background = colour;
      return Object.assign(element('span', swatch, name), {title: name});
    }), element('span', '── highest in the interval'), this.columns.some((c) => c.rss) ? element('span', '╌╌ resident (RSS)') : '');
  }

  /** @param {number} seconds */
  x(seconds) {
    const start = this.columns[0].seconds;
    const span = this.columns[this.columns.length - 1].seconds - start;
    return chartBox.left + (this.canvas.clientWidth - chartBox.left - chartBox.right) * (seconds - start) / span;
  }

  /** @param {MouseEvent} event */
  columnAt(event) {
    const distances = this.columns.map((column) => Math.abs(this.x(column.seconds) - event.offsetX));
    return distances.indexOf(Math.min(...distances));
  }

  /** @param {number} index */
  describe(index) {
    const column = this.columns[index];
    return [
      `${formatTime(column.seconds)}: ${formatValue(column.live, '')} live` + (column.rss ? `, ${formatBytes(column.rss)} resident` : ''),
      ...this.bands.filter((band) => band.values[index]).map((band) => `${formatValue(band.values[index], '')}  ${band.name.slice(0, 70)}`),
    ].join('\n');
  }

  draw() {
    const {columns} = this;
    if (columns.length < 2) return;
    const {pen, width, ink} = prepare(this.canvas, chartBox.height);
    const floor = chartBox.height - chartBox.bottom;
    const most = Math.max(1, ...columns.map((column) => Math.max(column.highest, column.rss)));
    const xs = columns.map((column) => this.x(column.seconds));
    /** @param {number} bytes */
    const y = (bytes) => floor - (floor - chartBox.top) * bytes / most;
    /** @param {number[]} values NaN is skipped. */
    const trace = (values) => {
      pen.beginPath();
      values.forEach((value, i) => pen.lineTo(xs[i], y(value)));
    };

    pen.textAlign = 'right';
    for (let bytes = 0, step = 2 ** Math.max(0, Math.ceil(Math.log2(most / 5))); bytes <= most; bytes += step) {
      pen.fillStyle = '#98a2b044';
      pen.fillRect(chartBox.left, y(bytes), width - chartBox.left - chartBox.right, 1);
      pen.fillStyle = ink;
      pen.fillText(formatBytes(bytes), chartBox.left - 6, y(bytes));
    }
    const start = columns[0].seconds;
    const end = columns[columns.length - 1].seconds;
    const least = (end - start) / Math.max(2, width / 110);
    const step = Math.min(...[1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(least))).filter((n) => n >= least));
    pen.textAlign = 'center';
    for (let tick = Math.ceil(start / step); tick * step <= end && this.x(tick * step) < width - 20; tick++) {
      pen.fillText(formatTime(tick * step), this.x(tick * step), floor + 13);
    }

    let below = columns.map(() => 0);
    for (let band = 0; band <= this.bands.length; band++) {
      const above = below.map((bytes, i) => band < this.bands.length ? bytes + this.bands[band].values[i] : columns[i].live);
      trace(above);
      for (let i = below.length - 1; i >= 0; i--) pen.lineTo(xs[i], y(below[i]));
      pen.fillStyle = band < this.bands.length ? bandColours[band] : otherColour;
      pen.fill();
      below = above;
    }
    pen.strokeStyle = ink;
    pen.lineWidth = 0.7;
    trace(columns.map((column) => column.highest));
    pen.stroke();
    pen.lineWidth = 1.3;
    pen.setLineDash([5, 4]);
    trace(columns.map((column) => column.rss || NaN));
    pen.stroke();
    if (this.range) {
      pen.fillStyle = '#4e8fe044';
      pen.fillRect(xs[this.range[0]], 0, xs[this.range[1]] - xs[this.range[0]], floor);
    }
  }
}
