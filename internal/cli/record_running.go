package cli

// recordRunning records the processes that the options or the config choose.
func (o *recordOptions) recordRunning() error {
	return usagef("say what to record: -- PROGRAM, -p PID, -n NAME or --startup NAME")
}
