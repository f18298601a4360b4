package profile

// A LostNode is the lost blocks of one site that have one holder.
type LostNode struct {
	Parent        uint32 // 1 + the index of the node that holds them; 0 for blocks that the program dropped
	Site          uint32
	Blocks, Bytes int64
}

// CountUnchecked makes what a process holds count as unchecked, if others had a leak check and it had none.
func (p *Profile) CountUnchecked() {
	if !p.LeakChecked() {
		return
	}
	for i := range p.Sites {
		site := &p.Sites[i]
		if process := p.Processes[site.Process]; site.Type == Malloc && !process.LeakChecked {
			site.UncheckedBytes = site.LeakedBytes
			process.Totals[Heap].UncheckedBytes += site.LeakedBytes
		}
	}
}
