package cli

import "errors"

// recordByAttach records running processes by loading our own client into them.
func (o *recordOptions) recordByAttach([]int) error {
	return errors.New("this build cannot load its client into a running process")
}
