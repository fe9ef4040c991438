package job

import "slices"

// chooseSerial gives a single operator to each reducer that passes records on to a stage which can tell their order.
// Several operators keep the order of each key's records, but not the order across keys.
func (p *Plan) chooseSerial() {
	for _, r := range p.Reducers {
		r.Serial = r.PassesOn && slices.ContainsFunc(r.Edges, (*Edge).showsOrder)
	}
}

// showsOrder reports whether the order of an edge's plain records can make a difference at its end.
func (e *Edge) showsOrder() bool {
	if e.Reducer != nil {
		return e.Reducer.Ordered || e.Reducer.Stamps
	}
	// A log keeps the order, and a table with a key keeps the last record.
	return !e.Sink.Table || e.Sink.Key != nil
}
