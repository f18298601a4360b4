package report

import "bufio"

func (r *Report) writeHTML(out *bufio.Writer) error { return nil }
