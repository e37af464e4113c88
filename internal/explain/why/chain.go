package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// A long story keeps its first and its last steps.
const firstSteps, lastSteps = 20, 60

// chain is the steps of a story, in a bounded space.
type chain struct {
	steps []*step
	// run is how many of the last steps a repeat may be merged into.
	run int
	// gap stands for the steps that are left out.
	gap *step
}

type step struct {
	fact

	text string
	// key is the same for the steps that are merged. It is empty for one that ends a run of them.
	key      string
	times    int
	lastAt   time.Time
	lastText string

	// A wait's step has for its text what was waited for.
	isWait, goesOn bool
	waited         time.Duration
}

func (c *chain) empty() bool { return len(c.steps) == 0 }

// add returns the step, which for a repeat is an earlier one.
func (c *chain) add(f fact, key, text string) *step {
	run := c.steps[len(c.steps)-min(c.run, len(c.steps), lastSteps):]
	if i := slices.IndexFunc(run, func(s *step) bool { return s.key == key }); i >= 0 {
		run[i].times, run[i].lastAt, run[i].lastText = run[i].times+1, f.at(), text
		return run[i]
	}
	if c.run++; key == "" {
		c.run = 0
	}
	added := &step{fact: f, text: text, key: key, times: 1}
	if c.steps = append(c.steps, added); len(c.steps) > firstSteps+lastSteps {
		dropped := c.steps[firstSteps]
		c.steps = slices.Delete(c.steps, firstSteps, firstSteps+1)
		c.gap = cmp.Or(c.gap, &step{fact: dropped.fact})
		c.gap.times, c.gap.lastAt = c.gap.times+1, group.Later(c.gap.lastAt, dropped.at())
	}
	return added
}

// retract removes the last step if it has this key and is of the same second.
func (c *chain) retract(key string, now time.Time) bool {
	last := c.steps[len(c.steps)-1]
	if last.key != key || now.Sub(last.at()) >= time.Second {
		return false
	}
	c.steps, c.run = c.steps[:len(c.steps)-1], max(0, c.run-1)
	return true
}

func (c *chain) has(f fact) bool {
	return slices.ContainsFunc(c.steps, func(s *step) bool { return s.commit == f.commit && s.index == f.index && !s.isWait })
}

// told returns the steps in the order of the log.
func (c *chain) told() []*v1.ExplanationStep {
	steps := slices.DeleteFunc(slices.Clone(c.steps), func(s *step) bool { return s.isWait && !s.goesOn && s.waited < time.Second })
	if c.gap != nil {
		steps = append(steps, &step{fact: c.gap.fact, text: fmt.Sprintf("(%s left out, up to %s)", group.Plural(c.gap.times, "step"), moment(c.gap.lastAt))})
	}
	slices.SortStableFunc(steps, func(a, b *step) int {
		return cmp.Or(cmp.Compare(a.commit.GetVersion(), b.commit.GetVersion()), cmp.Compare(a.index, b.index))
	})
	told := make([]*v1.ExplanationStep, len(steps))
	for i, s := range steps {
		told[i] = &v1.ExplanationStep{Time: s.commit.GetTime(), Version: s.commit.GetVersion(), Author: group.Author(s.commit), Message: s.message()}
	}
	return told
}

func (s *step) message() string {
	switch {
	case s.isWait:
		return s.waitMessage()
	case s.times < 2:
		return s.text
	case s.lastText == s.text:
		return fmt.Sprintf("%s (%d times in %s)", s.text, s.times, lasting(s.lastAt.Sub(s.at())))
	default:
		return fmt.Sprintf("%s (%d times in %s; the last: %s)", s.text, s.times, lasting(s.lastAt.Sub(s.at())), cmp.Or(s.lastDetail(), s.lastText))
	}
}

// lastDetail is the last text without the words that all its repeats start with.
func (s *step) lastDetail() string {
	_, detail, _ := strings.Cut(s.lastText, ": ")
	return detail
}

func (s *step) waitMessage() string {
	verb, length := "Waited ", lasting(s.waited)
	if s.goesOn && s.waited < time.Second {
		return "Waits for " + cmp.Or(s.lastText, s.text)
	}
	if s.goesOn {
		verb = "Has waited "
	}
	if s.times > 1 {
		length += " in all"
	}
	return verb + length + " for " + cmp.Or(s.lastText, s.text)
}
