// Package kmeans is streaming k-means as a keyed actor. It scores each record against the model so far, and then learns
// from it. The model is the actor's state, so it is saved with the job.
package kmeans

import (
	"errors"
	"math"
	"slices"

	"github.com/weir/weir/plugin"
)

func init() {
	plugin.RegisterActor[KMeans, Model]("kmeans", "Adds each record's nearest cluster and its distance, and moves that cluster towards it.")
}

// KMeans is the `kmeans` step. Each key has a model of its own; with no `by` there is one.
type KMeans struct {
	plugin.Events
	Fields []string `weir:"fields,required" doc:"The fields that hold a point's coordinates."`
	K      int      `weir:"k" default:"2" doc:"The number of clusters. The first points that differ start them."`
	Memory int      `weir:"memory" doc:"About how many recent points a centre is the mean of, so that it follows a drift; by default all."`
}

// Model is the clusters so far.
type Model []Cluster

// Cluster is the mean of some points.
type Cluster struct {
	Centre []float64
	Points int
}

// Receive scores a point, and learns from it.
func (s *KMeans) Receive(a *plugin.Actor[Model], r plugin.Record) error {
	point := make([]float64, len(s.Fields))
	for i, field := range s.Fields {
		var err error
		if point[i], err = r.Float(field); err != nil {
			return err
		}
		if math.Abs(point[i]) > 1e150 {
			return errors.New(field + " is too large for its square to be a number")
		}
	}
	if len(a.State) > 0 && len(a.State[0].Centre) != len(point) {
		return plugin.Fatal(errors.New("the saved model has another number of fields; start it afresh with --reset"))
	}
	nearest, distance := a.State.nearest(point)
	if len(a.State) < s.K && distance > 0 {
		nearest, distance = len(a.State), 0
		a.State = append(a.State, Cluster{Centre: slices.Clone(point)})
	}
	a.Emit(r.With(plugin.Field("cluster", nearest), plugin.Field("distance", distance))...)
	a.State[nearest].learn(point, s.Memory)
	return nil
}

func (m Model) nearest(point []float64) (nearest int, distance float64) {
	least := math.Inf(1)
	for i, cluster := range m {
		var squares float64
		for axis, x := range point {
			squares += (x - cluster.Centre[axis]) * (x - cluster.Centre[axis])
		}
		if squares < least {
			nearest, least = i, squares
		}
	}
	return nearest, math.Sqrt(least)
}

func (c *Cluster) learn(point []float64, memory int) {
	if c.Points++; memory > 0 {
		c.Points = min(c.Points, memory)
	}
	for axis, x := range point {
		c.Centre[axis] += (x - c.Centre[axis]) / float64(c.Points)
	}
}
