// The types that the modules share. Those down to Column mirror data.go, which explains their fields.

interface Data {
  title: string;
  subject: string;
  notes: string[];
  unrecorded: string[];
  estimated: boolean;
  compared: boolean;
  sampled: boolean;
  scripts: boolean;
  live: boolean;
  ending: string;
  measures: Measure[];
  measure: string;
  functions: string[];
  places: Place[];
  callers: number[];
  nodePlaces: number[];
  start: number;
  times: number[];
  marks: Mark[];
  processes: Process[];
  tags: string[];
  views: View[];
  held: Held[];
}

interface Held { parent: number; name: string; where: string; byMiddle: boolean; parts: number[] }
interface Mark { name: string; seconds: number; processes: number[] }
interface Measure { name: string; title: string; meaning: string; unit: string }
interface Place { function: number; wholeName?: string; module?: string; file?: string; line?: number; source?: string; origin?: number }
interface Process {
  key: string; name: string; family: string; threads: Thread[]; histogram: number[]; rss: Span; censuses: ResidentBar[]; started: number; ended: number;
}
interface ResidentBar {
  number: number; seconds: number; when: string; total: number; classes: Class[]; findings: string[]; usual: boolean; latest: boolean; leads: boolean;
}
interface Class { key: string; title: string; bytes: number }
interface Thread { name: string; values: number[] }
interface Span { first: number; values: number[] }

interface View {
  name: string;
  nodes: number[];
  processes: number[];
  tags: number[];
  values: number[][];
  peaks: Record<string, { bytes: number; meaning: string; shares: number[] }>;
  columns: Column[];
  highest: Span[];
  survivors: number[][];
  shares: number[][];
}

interface Column { changes: number[]; spike: number[]; guessed: boolean; highest: number }

/** What the reader has chosen. It holds names and never numbers of the data, so it outlasts newer data. "" is the default. */
interface State {
  memory: string;
  /** The key of a process, or the name of a family. */
  process: string;
  measure: string;
  /** The range, in seconds. */
  from: string;
  to: string;
  /** In place of a range: the names of two marks. With only the first, it is up to the end. */
  since: string;
  until: string;
  /** What the timeline is stacked by: "line" or "process". */
  bands: string;
  /** "show" or "hide" the resident size on the timeline. */
  rss: string;
  search: string;
  /** "up" for bottom-up. */
  direction: string;
  /** "functions" to merge the lines of each function in the flame graph. */
  frames: string;
  /** "show" or "hide". */
  library: string;
  /** The labels from the root to the zoomed box, one a line. */
  zoom: string;
  /** The same for the flame graph of the holders. */
  holder: string;
  table: string;
  /** A column's name, with "-" in front for the reverse of its usual order. */
  sort: string;
  /** "yes" or "no": whether to count what a function calls. */
  inclusive: string;
  /** The function whose callers and callees are shown. */
  function: string;
  /** The time of a census, in seconds. */
  census: string;
  /** "light" or "dark". */
  theme: string;
}

/** A measure with its value for each stack of the view; 0 for a stack that is not chosen. */
interface Series extends Measure { values: Float64Array; total: number }

/** The first and the last of some columns, or of some marks. */
interface ColumnRange { first: number; last: number }

/** The stacks, with or without library frames. */
interface Tree {
  callers: ArrayLike<number>;
  /** The callees of a node are firstCallee[node], then nextCallee of each; 0 ends the list. */
  firstCallee: Uint32Array;
  nextCallee: Uint32Array;
}

/** What a State picks from the data. */
interface Choice {
  state: State;
  view: View;
  /** By process. */
  chosen: boolean[];
  range: ColumnRange | null;
  /** The indexes of two marks; the second may be one past the last, for the end. */
  marks: ColumnRange | null;
  /** The census that the resident measures are of; null for each process's last. */
  census: ResidentBar | null;
  allSeries: Series[];
  series: Series;
  hidesLibrary: boolean;
  tree: Tree;
  /** By stack: its innermost node in the tree, and its own frame's place. */
  leaves: ArrayLike<number>;
  ownPlaces: Uint32Array;
  /** By place; null without a search. */
  matches: boolean[] | null;
  /** The sum of the stacks that match, and of those that do without library frames. */
  matched: { all: number; inOwnFrames: number } | null;
}

/** A box of the flame graph. */
interface Box {
  label: string;
  /** The heaviest of the places that it merges; 0 for the root. */
  place: number;
  value: number;
  /** Rises and falls both add to it. It sets the width. */
  weight: number;
  parent: Box | null;
  /** Top-down: the nodes that it merges. Bottom-up: for each of its stacks, the next node outwards. */
  nodes: number[];
  stacks: number[];
}

/** A row of the table, with a value for each column. */
interface Row { name: string; detail?: string; tip?: string; values: number[]; pressed?: boolean; choose?: () => void }

/** An ordered table is not sorted unless that is asked for. */
interface Table { columns: Measure[]; rows: Row[]; ordered?: boolean }

/** A layer of the timeline, with a value for each column. */
interface Band { name: string; live: number[]; spike: number[] }
