package daemon

func (p *process) checkLeaks()      {}
func (p *process) finishLeakCheck() {}
