package writer

import (
	"google.golang.org/protobuf/proto"

	"nativehook/internal/formats/pb"
)

// censusesToWrite leaves out those that the file has already.
func (w *processIDs) censusesToWrite(censuses []*pb.Census) (messages []*pb.Census) {
	for _, c := range censuses {
		if c.ElapsedNs > w.censusWrittenAt {
			messages = append(messages, w.withFileSites(c))
		}
	}
	return messages
}

// withFileSites returns a census with the file's ids for its sites, in place of the heap's.
func (w *processIDs) withFileSites(c *pb.Census) *pb.Census {
	c = proto.CloneOf(c)
	var site, previous uint32
	for i, distance := range c.GetSites().GetSiteDistance() {
		site += distance
		c.Sites.SiteDistance[i] = w.sites[site-1] - previous
		previous = w.sites[site-1]
	}
	return c
}
