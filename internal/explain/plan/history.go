package plan

import (
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// reportTolerance is how late a rate-limited report may be, and still count as sent at the earliest allowed time.
const reportTolerance = 250 * time.Millisecond

// History gathers from a stretch of a group's log how long its nodes' steps have taken.
type History struct {
	concurrency int
	// These hold the steps that have begun, by node.
	requestedAt, createdAt, drainedAt, hookedAt map[string]time.Time
	draining                                    map[string]*pastDrain
	callEnds                                    []time.Time

	creates, boots, deletes, hooks []time.Duration
	drains                         []*pastDrain
}

type pastDrain struct {
	group.Drain

	endedAt time.Time
	// The last eviction came between these two. They are the drain's start if nothing held it.
	heldAt, freeAt time.Time
}

// NewHistory returns an empty one, for a provider that is given so many calls at once.
func NewHistory(concurrency int) *History {
	return &History{
		concurrency: concurrency, draining: map[string]*pastDrain{},
		requestedAt: map[string]time.Time{}, createdAt: map[string]time.Time{}, drainedAt: map[string]time.Time{}, hookedAt: map[string]time.Time{},
	}
}

// Complete reports whether it has seen every step of a node's life.
func (h *History) Complete() bool {
	return min(len(h.creates), len(h.boots), len(h.drains), len(h.deletes)) > 0
}

// Add takes the next commit.
func (h *History) Add(commit *v1.Commit) {
	at := commit.GetTime().AsTime()
	for _, event := range commit.GetEvents() {
		name := event.GetNode()
		switch e := group.Payload(event).(type) {
		case *v1.NodeRequested:
			h.requestedAt[name] = at
		case *v1.MachineCreated:
			h.creates = h.endCall(h.creates, h.requestedAt, name, at)
			h.createdAt[name] = at
		case *v1.MachineFailed:
			// Every request now waits for the backoff, so none of their times is a sample.
			clear(h.requestedAt)
		case *v1.NodeReady:
			if since, booting := h.createdAt[name]; booting {
				h.boots = append(h.boots, at.Sub(since))
				delete(h.createdAt, name)
			}
		case *v1.DrainStarted:
			h.draining[name] = &pastDrain{Drain: group.Drain{StartedAt: at}, heldAt: at, freeAt: at}
		case *v1.DrainBlocked:
			if e.GetKind() == v1.DrainBlocked_LOAD_BALANCERS {
				h.endDrain(name, at)
			} else if d := h.draining[name]; d != nil {
				d.blocked(e, at)
			}
		case *v1.NodeDrained:
			if e.GetNote() == "" {
				h.endDrain(name, at)
			}
			delete(h.draining, name)
			h.drainedAt[name] = at
		case *v1.NodeDeleted:
			h.deletes = h.endCall(h.deletes, h.drainedAt, name, at)
		case *v1.HookStarted:
			h.hookedAt[name] = at
			h.endDrain(name, at)
		case *v1.HookFinished:
			if since, found := h.hookedAt[name]; found && e.GetPassed() && e.GetResult() != v1.HookFinished_DROPPED {
				h.hooks = append(h.hooks, at.Sub(since))
			}
			delete(h.hookedAt, name)
		case *v1.DrainTimedOut, *v1.NodeReinstated, *v1.NodeRetired, *v1.NodeStalled, *v1.RepairBraked:
			// After one of these events, the time until the step ends is no sample of how long it takes.
			delete(h.draining, name)
			delete(h.drainedAt, name)
		case *v1.NodeGroupRestored:
			clear(h.requestedAt)
			clear(h.createdAt)
			clear(h.draining)
			clear(h.drainedAt)
		}
	}
}

// endDrain takes the time at which a node's pods were gone. A forecast adds the waits that come after that by itself.
func (h *History) endDrain(name string, at time.Time) {
	if d := h.draining[name]; d != nil {
		d.endedAt, h.drains = at, append(h.drains, d)
		delete(h.draining, name)
	}
}

// endCall leaves out the time that a call waited for its turn, which a forecast adds where it applies.
func (h *History) endCall(samples []time.Duration, begun map[string]time.Time, name string, at time.Time) []time.Duration {
	if since, found := begun[name]; found {
		samples = append(samples, at.Sub(group.Later(since, slotFreeAt(h.callEnds, h.concurrency))))
		delete(begun, name)
	}
	h.callEnds = append(h.callEnds, at)
	return samples
}

func (d *pastDrain) blocked(blocker *v1.DrainBlocked, at time.Time) {
	prompt := at.Sub(d.NextReportAt()) > reportTolerance
	d.Blocker, d.ReportedAt, d.Reports = blocker, at, d.Reports+1
	switch {
	case d.EvictionBlocked():
		d.heldAt, d.freeAt = at, time.Time{}
	case !d.freeAt.IsZero():
	case prompt:
		d.heldAt, d.freeAt = at, at
	default:
		d.freeAt = at
	}
}

// podStops returns how long drains went on after their last eviction. The drainer's reports are paced, so the log
// doesn't always show that moment. Such drains count only where there are no others.
func (h *History) podStops(w *Workloads) []time.Duration {
	var exact, rough []time.Duration
	for _, d := range h.drains {
		switch {
		case d.Reports == 0 && !w.bornDuring(d.StartedAt, d.endedAt):
			// It was quick, and nothing shows that it had a pod.
		case d.heldAt.Equal(d.freeAt):
			exact = append(exact, d.endedAt.Sub(d.freeAt))
		default:
			latest := group.Earlier(d.freeAt, d.endedAt)
			rough = append(rough, d.endedAt.Sub(latest)+latest.Sub(d.heldAt)/2)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return rough
}
