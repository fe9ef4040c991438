package protocol

import "fmt"

// Planned is a plugin's answer to its options.
type Planned struct {
	Problems []Problem `json:"problems"`
	Reads    []string  `json:"reads"`
	Events   bool      `json:"events"`
	Ticks    bool      `json:"ticks"`
}

// Problem is a fault that a plugin finds in its options. Option is empty if no single option is to blame.
type Problem struct {
	Option  string `json:"option"`
	Message string `json:"message"`
}

// Answers holds what a job's plugins said of their options. A job that was accepted once is planned again on each node
// that runs it. A program that fails just then has an outage, which is no fault of the job, so the program's earlier
// answer is used.
type Answers struct {
	// Given has each answer under its step's number among the job's plugins, and the step's name. It is stored as
	// JSON.
	Given map[string]Planned `json:"given,omitempty"`

	asked int
}

// Note keeps the next plugin's answer.
func (a *Answers) Note(step string, answer Planned) {
	if a.Given == nil {
		a.Given = map[string]Planned{}
	}
	a.Given[a.nextKey(step)] = answer
}

// Recall returns the earlier answer of the next plugin, which has given none now.
func (a *Answers) Recall(step string) (answer Planned, known bool) {
	answer, known = a.Given[a.nextKey(step)]
	return answer, known
}

func (a *Answers) nextKey(step string) string {
	a.asked++
	return fmt.Sprint(a.asked, " ", step)
}
