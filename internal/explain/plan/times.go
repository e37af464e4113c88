package plan

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// recentSamples is how many of a step's latest times count.
const recentSamples = 50

var defaultTimes = map[v1.StepTime_Step]time.Duration{
	v1.StepTime_CREATE:    30 * time.Second,
	v1.StepTime_BOOT:      2 * time.Minute,
	v1.StepTime_DRAIN:     time.Minute,
	v1.StepTime_POD_STOP:  30 * time.Second,
	v1.StepTime_POD_START: 30 * time.Second,
	v1.StepTime_DELETE:    30 * time.Second,
	v1.StepTime_HOOK:      time.Minute,
}

// times says how long each step takes, and remembers which it was asked for.
type times struct {
	steps map[v1.StepTime_Step]*v1.StepTime
	asked map[v1.StepTime_Step]bool
}

func (h *History) times(w *Workloads) *times {
	recent := func(samples []time.Duration) []time.Duration { return samples[max(0, len(samples)-recentSamples):] }
	var drains []time.Duration
	for _, d := range h.drains {
		drains = append(drains, d.endedAt.Sub(d.StartedAt))
	}
	samples := map[v1.StepTime_Step][]time.Duration{
		v1.StepTime_CREATE: recent(h.creates), v1.StepTime_BOOT: recent(h.boots), v1.StepTime_DRAIN: recent(drains), v1.StepTime_DELETE: recent(h.deletes),
		v1.StepTime_HOOK: recent(h.hooks),
	}
	if w != nil {
		samples[v1.StepTime_POD_STOP], samples[v1.StepTime_POD_START] = recent(h.podStops(w)), w.startTimes()
	}
	t := &times{steps: map[v1.StepTime_Step]*v1.StepTime{}, asked: map[v1.StepTime_Step]bool{}}
	for step, took := range defaultTimes {
		if len(samples[step]) > 0 {
			took = median(samples[step])
		}
		t.steps[step] = &v1.StepTime{Step: step, Duration: durationpb.New(took), SampleCount: int64(len(samples[step]))}
	}
	return t
}

func (t *times) of(step v1.StepTime_Step) time.Duration {
	t.asked[step] = true
	return t.steps[step].GetDuration().AsDuration()
}

func (t *times) guessed(step v1.StepTime_Step) bool { return t.steps[step].GetSampleCount() == 0 }

func (t *times) used() (used []*v1.StepTime) {
	for _, step := range slices.Sorted(maps.Keys(t.asked)) {
		used = append(used, t.steps[step])
	}
	return used
}

// median is never negative, though the clocks of two services may differ.
func median(samples []time.Duration) time.Duration {
	return max(0, slices.Sorted(slices.Values(samples))[len(samples)/2])
}
