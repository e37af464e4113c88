package bench_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover-project/drover/e2e/testbed"
)

// effort is what one job cost one contestant.
type effort struct {
	took, apiServerCPU time.Duration
	// cpu has the time of each of the contestant's processes.
	cpu      map[string]time.Duration
	requests []testbed.Request
	// load is the machine's over the last minute, the job's own included.
	load string
}

func (e effort) seconds() float64      { return e.took.Seconds() }
func (e effort) requestCount() float64 { return float64(len(e.requests)) }

// servicesCPU leaves out NATS and Redis.
func (e effort) servicesCPU() (sum time.Duration) {
	for _, name := range droverServices {
		sum += e.cpu[name]
	}
	return sum
}

func (e effort) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%.2f s and %d requests, at load %s\n  CPU seconds: kube-apiserver %.2f", e.seconds(), len(e.requests), e.load, e.apiServerCPU.Seconds())
	for _, name := range slices.Sorted(maps.Keys(e.cpu)) {
		fmt.Fprintf(&text, ", %s %.2f", name, e.cpu[name].Seconds())
	}
	waits := map[string][]time.Duration{}
	for _, r := range e.requests {
		kind := fmt.Sprintf("%s: %s %s, answered %d", r.UserAgent, r.Verb, r.Resource, r.Status)
		waits[kind] = append(waits[kind], r.Answered.Sub(r.Received))
	}
	for _, kind := range slices.Sorted(maps.Keys(waits)) {
		w := waits[kind]
		slices.Sort(w)
		fmt.Fprintf(&text, "\n  %5d %s in a median of %d ms, at most %d", len(w), kind, w[len(w)/2].Milliseconds(), slices.Max(w).Milliseconds())
	}
	return text.String()
}

// efforts are one contestant's, over the rounds.
type efforts []effort

func (all efforts) median(figure func(effort) float64) float64 {
	figures := make([]float64, len(all))
	for i, e := range all {
		figures[i] = figure(e)
	}
	slices.Sort(figures)
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}

// compareMedians reports both sides' medians, and their ratio beside its goal.
func compareMedians(b *testing.B, unit string, drover, baseline efforts, figure func(effort) float64, goal float64) {
	ours, theirs := drover.median(figure), baseline.median(figure)
	b.ReportMetric(ours, "drover-"+unit)
	b.ReportMetric(theirs, "baseline-"+unit)
	holdToGoal(b, unit+"-to-baseline", ours/theirs, goal)
}

// holdToGoal fails nothing, because a busy machine can miss any goal.
func holdToGoal(b *testing.B, name string, ratio, goal float64) {
	verdict := "met"
	if ratio > goal {
		verdict = "MISSED"
	}
	b.Logf("%s is %.2f, and the goal is at most %.2f: %s", name, ratio, goal, verdict)
	b.ReportMetric(ratio, name)
	b.ReportMetric(0, "ns/op")
}
