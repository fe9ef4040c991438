package plugin

import "fmt"

// Answers holds what a job's plugins said of their options. A job that was accepted once is planned again on each node
// that runs it, and a program that fails just then is an outage and no fault of the job. Its answer from before then
// stands in. Authors of plugins have no use for it.
type Answers struct {
	// Given has each answer by its step's name and place among the plugins. It is stored as JSON.
	Given map[string]planned `json:"given,omitempty"`

	asked int
}

// settle notes the next plugin's answer or, if it gave none, returns the one from before.
func (a *Answers) settle(step string, answer planned, failure error) (planned, error) {
	a.asked++
	key := fmt.Sprint(a.asked, " ", step)
	if failure == nil {
		if a.Given == nil {
			a.Given = map[string]planned{}
		}
		a.Given[key] = answer
		return answer, nil
	}
	if earlier, known := a.Given[key]; known && !IsFatal(failure) {
		return earlier, nil
	}
	return answer, failure
}
