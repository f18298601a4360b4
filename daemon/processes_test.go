package daemon

import "testing"

func TestEndedProcessesAreSummedWhenTheyAreMany(t *testing.T) {
	const processes = 5000
	s := new(Session)
	for pid := range processes {
		s.served = append(s.served, &served{last: Summary{PID: pid, Events: 2, Ended: true}})
		s.forgetEnded()
	}
	sum, summaries := Summary{Others: -1}, s.Summaries()
	for _, summary := range summaries {
		sum.Add(summary)
	}
	if len(summaries) > 2001 || summaries[1].PID != 1 || sum.Others+1 != processes || sum.Events != 2*processes {
		t.Errorf("%d summaries add up to %+v", len(summaries), sum)
	}
}
