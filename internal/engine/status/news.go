package status

import "github.com/weir/weir/internal/engine/job"

// News is what a node without the coordinator has to add to the status.
type News struct {
	Node  string
	Steps map[int]StepNews
	// FirstDead and Deliveries cover the time since the node's last News.
	FirstDead  []string
	Deliveries int64
}

// StepNews is one node's part of a [StepStatus].
type StepNews struct {
	Health Health
	Flow   Flow
}

// News returns what this node has to tell. It gives the health only of the steps that the node runs.
func (t *Tracker) News(node string, runs func(step *job.Step) bool) News {
	t.mu.Lock()
	defer t.mu.Unlock()
	news := News{Node: node, Steps: map[int]StepNews{}, FirstDead: t.status.Run.FirstDead, Deliveries: t.deliveries.Swap(0)}
	t.status.Run.FirstDead = nil
	for _, step := range t.plan.Steps {
		here := StepNews{Flow: t.flow(step.Index)}
		if runs(step) {
			here.Health = t.status.Steps[step.Index].Health
		}
		news.Steps[step.Index] = here
	}
	return news
}

// TakeNews adds another node's news.
func (t *Tracker) TakeNews(news News) {
	t.deliveries.Add(news.Deliveries)
	for _, description := range news.FirstDead {
		t.NoteDeadLetter(func() string { return description })
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.elsewhere[news.Node] = news.Steps
}

// ForgetNews comes between generations, whose steps may run on other nodes.
func (t *Tracker) ForgetNews() {
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.elsewhere)
}
