package unwind

// Overlaps reports whether any address from start up to end is mapped.
func (s *Space) Overlaps(start, end uint64) bool {
	i := s.search(start)
	return i < len(s.regions) && s.regions[i].Start < end
}
