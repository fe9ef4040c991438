package web

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/plugin/spi"
)

// jobLabel is not "job", which Prometheus keeps for the scraping job.
const jobLabel = "job_name"

// metric is one number of a job or a step. It is a counter if its name ends in _total.
type metric[T any] struct {
	name, help string
	// value also reports whether the number applies.
	value func(T) (float64, bool)
}

type (
	jobStatus  = *status.Status
	stepStatus = *status.StepStatus
)

func when[N int | int64 | uint64 | float64](applies bool, n N) (float64, bool) {
	return float64(n), applies
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func unixSeconds(t time.Time) (float64, bool) { return float64(t.UnixMilli()) / 1e3, !t.IsZero() }

// A job that has no coordinator has no steps, and its counts are unknown rather than 0.
func counted(j jobStatus) bool { return len(j.Steps) > 0 }
func timed(j jobStatus) bool   { return !j.LastBatch.End.IsZero() }

// staleSeconds does not apply to a job of which there are no figures at all.
func staleSeconds(j jobStatus) (float64, bool) {
	if j.Stale == nil {
		return 0, true
	}
	return j.Stale.Age, !j.Stale.AsOf.IsZero()
}

var jobMetrics = []metric[jobStatus]{
	{"paused", "1 while the job reads no input because something is full or missing.", func(j jobStatus) (float64, bool) { return when(true, oneIf(j.Paused != "")) }},
	{"waiting", "1 while none of the job's steps runs, because a node or its coordinator is missing.", func(j jobStatus) (float64, bool) { return when(true, oneIf(j.Waiting)) }},
	{"stale_seconds", "The age of the job's figures while they are not current, and otherwise 0.", staleSeconds},
	{"warnings", "Warnings in the job's status.", func(j jobStatus) (float64, bool) { return when(true, len(j.Warnings)) }},
	{"dead_letters", "Dead letters that are kept.", func(j jobStatus) (float64, bool) { return when(counted(j), j.DeadLetters) }},
	{"batches_total", "Batches that have ended.", func(j jobStatus) (float64, bool) { return when(counted(j), j.Batch) }},
	{"batch_interval_seconds", "The length of a batch.", func(j jobStatus) (float64, bool) { return when(counted(j), j.Interval) }},
	{"processing_seconds_total", "Time from the ends of batches to their commits.", func(j jobStatus) (float64, bool) { return when(counted(j), j.ProcessingSeconds) }},
	{"last_batch_processing_seconds", "Time from the end of the last batch to its commit.", func(j jobStatus) (float64, bool) { return when(timed(j), j.LastBatch.Processing) }},
	{"last_batch_delay_seconds", "How long output had waited for a sink at the last batch.", func(j jobStatus) (float64, bool) { return when(timed(j), j.LastBatch.Delay) }},
	{"last_batch_timestamp_seconds", "When the last committed batch ended.", func(j jobStatus) (float64, bool) { return unixSeconds(j.LastBatch.End) }},
}

func receives(s stepStatus) bool { return s.Kind == spi.KindReceiver }
func reduces(s stepStatus) bool  { return s.Kind == spi.KindReducer }
func writes(s stepStatus) bool   { return s.Kind == spi.KindSink }

func hasHealth(s stepStatus) bool {
	return receives(s) || writes(s) || s.Outside || s.Outages > 0 || s.Blocking
}

var stepMetrics = []metric[stepStatus]{
	{"records_in_total", "Records that came in: the sum of those used, waiting, filtered and dead.", func(s stepStatus) (float64, bool) { return when(true, s.In) }},
	{"records_used_total", "Records that were passed on, taken into state or written.", func(s stepStatus) (float64, bool) { return when(true, s.Used) }},
	{"records_waiting", "Rows that a sink has yet to write.", func(s stepStatus) (float64, bool) { return when(true, s.Waiting) }},
	{"records_filtered_total", "Records that were left out on purpose.", func(s stepStatus) (float64, bool) { return when(true, s.Filtered) }},
	// A replay lowers it, which a counter must never do.
	{"records_dead", "Records that became dead letters and have not been replayed.", func(s stepStatus) (float64, bool) { return when(true, s.Dead) }},
	{"records_out_total", "Records or rows that the step gave.", func(s stepStatus) (float64, bool) { return when(true, s.Out) }},
	{"read_bytes_total", "Input that a receiver has read.", func(s stepStatus) (float64, bool) { return when(receives(s), s.ReadBytes) }},
	{"lag_records", "Records that a receiver has yet to read, where it can tell.", func(s stepStatus) (float64, bool) { return when(receives(s), s.Unread) }},
	{"lag_bytes", "Input that a receiver has yet to read, where it can tell.", func(s stepStatus) (float64, bool) { return when(receives(s), s.UnreadBytes) }},
	{"backpressure_seconds_total", "Time for which a receiver was kept from reading.", func(s stepStatus) (float64, bool) { return when(receives(s), s.HeldSeconds) }},
	{"busy_seconds_total", "Time that a sink spent writing, or each of a reducer's actors working.", func(s stepStatus) (float64, bool) { return when(reduces(s) || writes(s), s.BusySeconds) }},
	{"state_entries", "Entries in a reducer's state.", func(s stepStatus) (float64, bool) { return when(reduces(s), s.Keys) }},
	{"state_bytes", "The size of a reducer's state.", func(s stepStatus) (float64, bool) { return when(reduces(s), s.StateBytes) }},
	{"backlog_bytes", "Output that a sink has not yet made durable.", func(s stepStatus) (float64, bool) { return when(writes(s), s.Backlog) }},
	{"records_sent_total", "Rows that a sink's destination has taken, whether or not they are durable yet.", func(s stepStatus) (float64, bool) { return when(writes(s), s.Sent) }},
	{"outages_total", "Outages of what a step depends on.", func(s stepStatus) (float64, bool) { return when(hasHealth(s), s.Outages) }},
	{"watermark_timestamp_seconds", "Where a time step's event time stands.", func(s stepStatus) (float64, bool) { return unixSeconds(s.Watermark) }},
}

// healthMetrics hold only while the job's steps are at work. A step that does not run is neither up nor down.
var healthMetrics = []metric[stepStatus]{
	{"up", "0 while what a step depends on is failing, and otherwise 1.", func(s stepStatus) (float64, bool) { return when(hasHealth(s), oneIf(s.DownSince.IsZero())) }},
	{"blocking", "1 while records wait for a transform or reducer that is down or does not answer.", func(s stepStatus) (float64, bool) {
		return when(hasHealth(s) && !receives(s) && !writes(s), oneIf(s.Blocking))
	}},
}

// metricsHandler is open to anyone, so labels hold the names of jobs and steps, and never a target, a key or an error.
func metricsHandler(service control.Service) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{service}, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: "weir"}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 8})
}

// collector reads the jobs' status at each scrape, so metrics cost a job nothing between scrapes.
type collector struct{ service control.Service }

// Describe sends nothing, since which metrics there are depends on the jobs.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	send := func(name, help string, value float64, labels prometheus.Labels) {
		kind := prometheus.GaugeValue
		if strings.HasSuffix(name, "_total") {
			kind = prometheus.CounterValue
		}
		// Only a label that is not UTF-8 fails, which must not cost the other jobs their metrics.
		if m, err := prometheus.NewConstMetric(prometheus.NewDesc("weir_"+name, help, nil, labels), kind, value); err == nil {
			out <- m
		}
	}
	send("node_healthy", "1 while this process is in touch with its cluster, or runs alone.", float64(oneIf(c.service.Healthy() == nil)), nil)
	if node, isNode := c.service.(control.Networked); isNode {
		collectTraffic(node.Traffic(), send)
	}
	for _, job := range c.service.Reported() {
		for _, state := range []string{"running", "stopped", "finished", "failed"} {
			send("job_state", "1 for the state that the job is in.", float64(oneIf(job.State == state)), prometheus.Labels{jobLabel: job.Name, "state": state})
		}
		for _, m := range jobMetrics {
			if value, applies := m.value(&job); applies {
				send("job_"+m.name, m.help, value, prometheus.Labels{jobLabel: job.Name})
			}
		}
		for _, storage := range job.Storage {
			labels := prometheus.Labels{jobLabel: job.Name, "storage": storage.What}
			send("job_storage_up", "0 while what holds the job's state is failing.", float64(oneIf(storage.DownSince.IsZero())), labels)
			send("job_storage_outages_total", "Outages of what holds the job's state.", float64(storage.Outages), labels)
		}
		ofSteps := stepMetrics
		if !job.Waiting {
			ofSteps = slices.Concat(stepMetrics, healthMetrics)
		}
		for _, step := range job.Steps {
			labels := prometheus.Labels{jobLabel: job.Name, "step": step.Step, "kind": string(step.Kind)}
			for _, m := range ofSteps {
				if value, applies := m.value(&step); applies {
					send("step_"+m.name, m.help, value, labels)
				}
			}
		}
	}
}

func collectTraffic(t control.Traffic, send func(name, help string, value float64, labels prometheus.Labels)) {
	byKind := func(name, help string, counts map[string]int64) {
		for kind, count := range counts {
			send(name, help, float64(count), prometheus.Labels{"kind": kind})
		}
	}
	byKind("node_jetstream_put_bytes_total", "Segments that this node has put in JetStream.", t.PutBytes)
	byKind("node_jetstream_fetched_bytes_total", "Segments that this node has fetched from JetStream.", t.FetchedBytes)
	send("node_link_sent_bytes_total", "Bytes sent to actors on other nodes.", float64(t.SentBytes), nil)
	send("node_link_sent_messages_total", "Messages sent to actors on other nodes.", float64(t.SentMessages), nil)
	send("node_link_received_bytes_total", "Bytes from actors on other nodes.", float64(t.ReceivedBytes), nil)
	send("node_link_received_messages_total", "Messages from actors on other nodes.", float64(t.ReceivedMessages), nil)
}
