package page

// Data is all that the page shows. script/types.d.ts has the same types, and no list may be nil.
type Data struct {
	Title      string   `json:"title"`
	Subject    string   `json:"subject"`
	Notes      []string `json:"notes"`
	Unrecorded []string `json:"unrecorded"`
	Estimated  bool     `json:"estimated"`
	Compared   bool     `json:"compared"`
	Sampled    bool     `json:"sampled"`
	Scripts    bool     `json:"scripts"` // some frames are a script's
	Live       bool     `json:"live"`    // the page's server may have newer data
	Ending     string   `json:"ending"`  // of a recording that was watched: how it ended, and where it is

	Measures []Measure `json:"measures"`
	Measure  string    `json:"measure"` // the one to show first

	// The stacks are a tree of places. Entry 0 of each list is none, and a caller has a lower number than its callees.
	Functions  []string `json:"functions"`
	Places     []Place  `json:"places"`
	Callers    []uint32 `json:"callers"`    // by node
	NodePlaces []uint32 `json:"nodePlaces"` // by node

	// The timeline is a row of columns. The first begins at Start, and each ends at its time, in seconds.
	Start float64   `json:"start"`
	Times []float64 `json:"times"`
	Marks []Mark    `json:"marks"` // in order of time

	Processes []Process `json:"processes"`
	Tags      []string  `json:"tags"`
	Views     []View    `json:"views"`
	Held      []Held    `json:"held"` // a parent comes before its children
}

// Held is a holder, or some blocks beneath one.
type Held struct {
	Parent   int    `json:"parent"` // -1 for a holder
	Name     string `json:"name"`
	Where    string `json:"where"`
	ByMiddle bool   `json:"byMiddle"` // most are held through a pointer into their middle
	// Each four numbers are a process, the node of a stack, its blocks here and their bytes.
	Parts []int64 `json:"parts"`
}

// A Mark is a moment that has a name.
type Mark struct {
	Name      string   `json:"name"`
	Seconds   float64  `json:"seconds"`
	Processes []uint32 `json:"processes"` // those that have it
}

// A Measure is a way to weigh stacks.
type Measure struct {
	Name    string `json:"name"`
	Title   string `json:"title"`
	Meaning string `json:"meaning"`
	Unit    string `json:"unit"` // "" for bytes
}

// A Place is a line of a function.
type Place struct {
	Function  uint32 `json:"function"`
	WholeName string `json:"wholeName,omitempty"`
	Module    string `json:"module,omitempty"`
	File      string `json:"file,omitempty"`
	Line      int    `json:"line,omitempty"`
	Source    string `json:"source,omitempty"` // the text of the line
	// Origin is from 0 for the user's own code to 3 for what is never to blame. A stack's own frame is the innermost with its lowest.
	Origin uint8 `json:"origin,omitempty"`
}

// A Process is one address space.
type Process struct {
	Key       string        `json:"key"`    // unique, and unchanged when its title changes
	Name      string        `json:"name"`   // unique
	Family    string        `json:"family"` // its program and title
	Threads   []Thread      `json:"threads"`
	Histogram []int64       `json:"histogram"` // heap allocations by the bit length of their size
	RSS       Span          `json:"rss"`
	Censuses  []ResidentBar `json:"censuses"`
	Started   float64       `json:"started"`
	// Ended is the time of its last moment, if its survivors then are known, and otherwise 0.
	Ended float64 `json:"ended"`
}

// A ResidentBar shows one census of a process's resident memory.
type ResidentBar struct {
	Number   int      `json:"number"` // among those of all processes
	Seconds  float64  `json:"seconds"`
	When     string   `json:"when"`
	Total    int64    `json:"total"`
	Classes  []Class  `json:"classes"`
	Findings []string `json:"findings"`
	Usual    bool     `json:"usual"` // it is shown for the whole recording
	Latest   bool     `json:"latest"`
	Leads    bool     `json:"leads"` // it is far from the heap, so it belongs at the top
}

// A Class is one kind of resident memory.
type Class struct {
	Key   string `json:"key"` // as in the JSON report
	Title string `json:"title"`
	Bytes int64  `json:"bytes"`
}

// A Thread has a value for each measure.
type Thread struct {
	Name   string  `json:"name"`
	Values []int64 `json:"values"`
}

// A Span has values for the columns in which a process ran.
type Span struct {
	First  int     `json:"first"`
	Values []int64 `json:"values"`
}

// A View is the stacks of one kind of memory.
type View struct {
	Name string `json:"name"`

	// By stack.
	Nodes     []uint32  `json:"nodes"`
	Processes []uint32  `json:"processes"`
	Tags      []uint32  `json:"tags"`
	Values    [][]int64 `json:"values"` // by measure first

	// Peaks has the sets of processes whose peak is not the sum of their stacks': "" for all, and each family.
	Peaks   map[string]Peak `json:"peaks"`
	Columns []Column        `json:"columns"`
	// Highest is the most that each process held in each column. It is empty if the view has only some of that memory.
	Highest []Span `json:"highest"`
	// Survivors has a list for each mark, and one for the processes' ends. It is empty if they would be too many. Each
	// four numbers are a stack, the last mark before some blocks were allocated, their count and their bytes.
	Survivors [][]int64 `json:"survivors"`
	// Shares has a list for each ResidentBar. Each three numbers are a stack, its resident bytes and its pinned bytes.
	Shares [][]int64 `json:"shares"`
}

// A Peak is the most that some processes held at one time.
type Peak struct {
	Bytes   int64   `json:"bytes"`
	Meaning string  `json:"meaning"`
	Shares  []int64 `json:"shares"` // pairs of a stack and what it held then
}

// A Column is an interval of the timeline.
type Column struct {
	Changes []int64 `json:"changes"` // pairs of a stack and the change in its live bytes
	Spike   []int64 `json:"spike"`   // pairs of a stack and what it held at the highest point and freed by the end
	Guessed bool    `json:"guessed"` // the spike is an estimate
	Highest int64   `json:"highest"` // of all processes together
}
