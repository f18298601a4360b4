package frames

import "io"

// A runtime that writes its map late, as the JVM does at its exit, may by then have put other code where
// a frame was seen. So the code around such a frame is kept, and the frame gets a name only while that is unchanged.

// An unnamedFrame is in generated code that no map has named yet.
type unnamedFrame struct {
	id   uint32
	code codeSample
}

// A codeSample is the bytes before a return address. They are zero if they cannot be read.
type codeSample [64]byte

func sampleCode(memory io.ReaderAt, pc uint64) (sample codeSample) {
	if _, err := memory.ReadAt(sample[:], int64(pc)-int64(len(sample))); err != nil {
		return codeSample{}
	}
	return sample
}

// wasReplacedBy allows for a few changed bytes, since a runtime patches the targets of its calls.
func (s codeSample) wasReplacedBy(now codeSample) bool {
	if s == (codeSample{}) || now == (codeSample{}) {
		return false
	}
	changed := 0
	for i := range s {
		if s[i] != now[i] {
			changed++
		}
	}
	return changed > len(s)/5
}

// codeAt takes the sample for a frame.
func (g *generated) codeAt(process Process, pc uint64) codeSample {
	if g.memory == nil {
		g.memory, _ = process.OpenMemory() // reading a nil file fails, and gives no sample
	}
	return sampleCode(g.memory, pc)
}

// dropReplaced leaves for good without a name each frame whose code is no longer there, and returns their addresses.
func (g *generated) dropReplaced(table *Table) (gone []span) {
	for key, frame := range g.unnamed {
		pc := table.Frames[frame.id].PC
		if frame.code.wasReplacedBy(sampleCode(g.memory, pc)) {
			delete(g.unnamed, key)
			gone = append(gone, span{pc - 1, pc})
		}
	}
	return gone
}
