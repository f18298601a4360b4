package profile

import (
	"slices"

	"nativehook/internal/mapped"
)

// links find a node's callees and site without hashing. Most nodes have few callees and
// one site, and were added just now, so these are in the cache where a map's slot is not.
type links struct {
	callee, sibling uint32 // a list of at most listedCallees
	site            uint32 // the index of its first site, plus 1
}

const listedCallees = 6

// Node returns the number of the stack that has frame inside caller, adding it if it is new.
func (p *Profile) Node(caller, frame uint32) uint32 {
	listed := 0
	for id := p.links[caller].callee; id != 0; id = p.links[id].sibling {
		if p.Nodes[id].Frame == frame {
			return id
		}
		listed++
	}
	node := Node{caller, frame}
	id := uint32(len(p.Nodes))
	link := links{}
	if listed < listedCallees {
		link.sibling = p.links[caller].callee
		p.links[caller].callee = id
	} else if known, ok := p.nodes[node]; ok {
		return known
	} else {
		p.nodes[node] = id
	}
	p.Nodes, p.links = append(p.Nodes, node), append(p.links, link)
	return id
}

// Stack returns the node of frames that are given innermost first.
func (p *Profile) Stack(frames []uint32) (node uint32) {
	for _, frame := range slices.Backward(frames) {
		node = p.Node(node, frame)
	}
	return node
}

// Site returns the index of a site, adding it if it is new.
func (p *Profile) Site(key SiteKey) uint32 {
	id := uint32(len(p.Sites))
	if first := &p.links[key.Node].site; *first == 0 {
		*first = id + 1
	} else if p.Sites[*first-1].SiteKey == key {
		return *first - 1
	} else if known, ok := p.sites[key]; ok {
		return known
	} else {
		p.sites[key] = id
	}
	p.Sites = append(p.Sites, Site{SiteKey: key})
	return id
}

// Reserve makes room for more nodes and sites, to save copying them as they grow.
func (p *Profile) Reserve(nodes, sites int) {
	p.Nodes = mapped.Reserve(p.Nodes, nodes)
	p.links = mapped.Reserve(p.links, nodes)
	p.Sites = mapped.Reserve(p.Sites, sites)
}
