package why

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// A long story keeps its first and its last steps.
const firstSteps, lastSteps = 20, 60

// stepList holds a bounded number of steps.
type stepList struct {
	items []*step
	// mergeable is how many of the last steps a repeated event may be merged into.
	mergeable int
	// gap stands for the steps that are left out.
	gap *step
}

type step struct {
	logEvent

	// The step reads "text: detail". For a wait, text is what was waited for.
	text, detail string
	// Steps with the same key are merged. An empty key means that no later step is merged into this or an earlier one.
	key   string
	times int
	// These are from the last of the merged steps.
	lastAt               time.Time
	lastText, lastDetail string

	isWait, ongoing bool
	waited          time.Duration
}

func (c *stepList) empty() bool { return len(c.items) == 0 }

// add returns the new step, or the earlier one that it was merged into.
func (c *stepList) add(f logEvent, key, text, detail string) *step {
	run := c.items[len(c.items)-min(c.mergeable, len(c.items), lastSteps):]
	if i := slices.IndexFunc(run, func(s *step) bool { return s.key == key }); i >= 0 {
		run[i].times, run[i].lastAt, run[i].lastText, run[i].lastDetail = run[i].times+1, f.at(), text, detail
		return run[i]
	}
	if c.mergeable++; key == "" {
		c.mergeable = 0
	}
	added := &step{logEvent: f, text: text, detail: detail, key: key, times: 1}
	if c.items = append(c.items, added); len(c.items) > firstSteps+lastSteps {
		dropped := c.items[firstSteps]
		c.items = slices.Delete(c.items, firstSteps, firstSteps+1)
		c.gap = cmp.Or(c.gap, &step{logEvent: dropped.logEvent})
		c.gap.times, c.gap.lastAt = c.gap.times+1, group.Later(c.gap.lastAt, dropped.at())
	}
	return added
}

// removeLast removes the last step if it has this key and is less than a second old.
func (c *stepList) removeLast(key string, now time.Time) bool {
	last := c.items[len(c.items)-1]
	if last.key != key || now.Sub(last.at()) >= time.Second {
		return false
	}
	c.items, c.mergeable = c.items[:len(c.items)-1], max(0, c.mergeable-1)
	return true
}

func (c *stepList) has(f logEvent) bool {
	return slices.ContainsFunc(c.items, func(s *step) bool { return s.commit == f.commit && s.index == f.index && !s.isWait })
}

// toProto returns the steps in the order of the log.
func (c *stepList) toProto() []*v1.ExplanationStep {
	steps := slices.DeleteFunc(slices.Clone(c.items), func(s *step) bool { return s.isWait && !s.ongoing && s.waited < time.Second })
	if c.gap != nil {
		steps = append(steps, &step{logEvent: c.gap.logEvent, text: fmt.Sprintf("(%s left out, up to %s)", group.Plural(c.gap.times, "step"), c.gap.formatTime(c.gap.lastAt))})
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
	if s.isWait {
		return s.waitMessage()
	}
	text := group.Join(s.text, ": ", s.detail)
	if s.times < 2 {
		return text
	}
	repeats := fmt.Sprintf("%d times in %s", s.times, group.RoughDuration(s.lastAt.Sub(s.at())))
	if s.lastText != s.text || s.lastDetail != s.detail {
		repeats += "; the last: " + cmp.Or(s.lastDetail, s.lastText)
	}
	return text + inParens(repeats)
}

func (s *step) waitMessage() string {
	verb, length := "Waited ", group.RoughDuration(s.waited)
	if s.ongoing && s.waited < time.Second {
		return "Waits for " + cmp.Or(s.lastText, s.text)
	}
	if s.ongoing {
		verb = "Has waited "
	}
	if s.times > 1 {
		length += " in all"
	}
	return verb + length + " for " + cmp.Or(s.lastText, s.text)
}
