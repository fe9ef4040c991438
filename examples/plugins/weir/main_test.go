package main

import (
	"path/filepath"
	"testing"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/plugin"
)

func TestItHasTheStepsOfTheExamples(t *testing.T) {
	for _, name := range []string{"alert", "components", "kmeans"} {
		spec, err := jobfile.Load(filepath.Join("..", name, "job.yaml"), plugin.Default, nil)
		if _, err = job.PlanLoaded(spec, err, plugin.Default, false); err != nil {
			t.Error(err)
		}
	}
}
