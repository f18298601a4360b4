// @ts-check
// The flame graph. A box finds the boxes below it only once it is wide enough to be drawn,
// so the cost of a picture does not grow with the number of stacks.

/**
 * @typedef {object} Box
 * @property {number} call Its function; 0 for the root.
 * @property {number} value
 * @property {Box|null} parent
 * @property {number} node Top-down: its node.
 * @property {number[]} walkers Bottom-up: pairs of the next node outwards and a value.
 * @property {Box[]} [children]
 */

const rowHeight = 19;
const mostRows = 800;

class Flame {
  constructor() {
    this.canvas = /** @type {HTMLCanvasElement} */ (byId('flame'));
    /** @type {Box} */
    this.zoomed = {call: 0, value: 0, parent: null, node: 0, walkers: []};
    /** @type {{box: Box, x: number, width: number, row: number}[]} */
    this.drawn = [];
    /** @type {Float64Array} */
    this.totals = new Float64Array();
    /** @type {boolean[]|null} By function. */
    this.matches = null;
    this.bottomUp = false;
    this.unit = '';
    /** @param {MouseEvent} event */
    const boxAt = (event) => this.drawn.find(({x, width, row}) =>
      row === Math.floor(event.offsetY / rowHeight) && event.offsetX >= x && event.offsetX < x + width)?.box;
    this.canvas.onmousemove = (event) => {
      const box = boxAt(event);
      showTip(event, box ? `${this.name(box)}\n${formatValue(box.value, this.unit)} (${(100 * box.value / this.totals[0]).toFixed(1)}%)` : '');
    };
    this.canvas.onmouseleave = (event) => showTip(event, '');
    this.canvas.onclick = (event) => {
      this.zoomed = boxAt(event) ?? this.zoomed;
      this.draw();
    };
  }

  /**
   * A box has no negative width, so only rises are shown.
   * @param {View} view
   * @param {Series} series
   * @param {boolean} bottomUp
   */
  show(view, series, bottomUp) {
    const values = Float64Array.from(series.values).map((value) => Math.max(0, value));
    /** @type {number[]} */
    const walkers = [];
    if (bottomUp) view.nodes.forEach((node, stack) => { if (values[stack]) walkers.push(node, values[stack]); });
    this.totals = nodeTotals(view, values);
    this.bottomUp = bottomUp;
    this.unit = series.unit;
    this.zoomed = {call: 0, value: this.totals[0], parent: null, node: 0, walkers};
  }

  /** @param {string} text */
  search(text) {
    const wanted = text.toLowerCase();
    this.matches = wanted ? data.functions.map((name) => name.toLowerCase().includes(wanted)) : null;
  }

  /** Returns the sum over the stacks that hold a match. */
  matchedValue() {
    const inside = new Uint8Array(data.calls.length);
    let value = 0;
    for (let node = 1; node < inside.length; node++) {
      inside[node] = inside[data.callers[node]];
      if (!inside[node] && this.matches?.[data.calls[node]]) {
        inside[node] = 1;
        value += this.totals[node];
      }
    }
    return value;
  }

  /** @param {Box} box */
  name(box) {
    return box.parent ? data.functions[box.call] : 'all';
  }

  /** @param {Box} parent */
  children(parent) {
    if (parent.children) return parent.children;
    /** @type {Map<number, Box>} */
    const boxes = new Map();
    for (let node = this.bottomUp ? 0 : firstCallee[parent.node]; node; node = nextCallee[node]) {
      if (this.totals[node]) boxes.set(node, {call: data.calls[node], value: this.totals[node], parent, node, walkers: []});
    }
    for (let i = 0; i < parent.walkers.length; i += 2) {
      const node = parent.walkers[i];
      /** @type {Box} */
      const box = boxes.get(data.calls[node]) ?? {call: data.calls[node], value: 0, parent, node: 0, walkers: []};
      boxes.set(box.call, box);
      box.value += parent.walkers[i + 1];
      if (data.callers[node]) box.walkers.push(data.callers[node], parent.walkers[i + 1]);
    }
    parent.walkers = [];
    return parent.children = [...boxes.values()].sort((a, b) => b.value - a.value);
  }

  /** @param {Box} box */
  colour(box) {
    if (!box.parent) return '#c5ccd6';
    if (this.matches) return this.matches[box.call] ? '#e58cf0' : '#c5ccd6';
    let hash = 0;
    for (const letter of this.name(box).slice(0, 60)) hash = (hash * 31 + letter.charCodeAt(0)) >>> 0;
    return `hsl(${12 + hash % 40} 88% ${66 + (hash >>> 8) % 12}%)`;
  }

  layOut() {
    const width = this.canvas.clientWidth;
    /** @type {Box[]} */
    const path = [];
    for (let box = /** @type {Box|null} */ (this.zoomed); box; box = box.parent) path.unshift(box);
    this.drawn = path.map((box, row) => ({box, x: 0, width, row}));
    for (let i = path.length - 1; i < this.drawn.length && this.drawn[i].row < mostRows; i++) {
      let {x} = this.drawn[i];
      for (const box of this.children(this.drawn[i].box)) {
        const share = width * box.value / this.zoomed.value;
        if (share < 0.5) break;
        this.drawn.push({box, x, width: share, row: this.drawn[i].row + 1});
        x += share;
      }
    }
  }

  draw() {
    this.layOut();
    const {pen} = prepare(this.canvas, (this.drawn[this.drawn.length - 1].row + 1) * rowHeight);
    for (const {box, x, width, row} of this.drawn) {
      pen.fillStyle = this.colour(box);
      pen.fillRect(x, row * rowHeight, width > 3 ? width - 1 : width, rowHeight - 1);
      if (width < 28) continue;
      pen.save();
      pen.beginPath();
      pen.rect(x, row * rowHeight, width - 4, rowHeight);
      pen.clip();
      pen.fillStyle = '#1b2028';
      pen.fillText(`${this.name(box).slice(0, 300)}  ·  ${formatValue(box.value, this.unit)}`, x + 4, (row + 0.5) * rowHeight);
      pen.restore();
    }
  }
}
