package view

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/platform/spans"
	"github.com/drover-project/drover/internal/store/eventlog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// traceOpenFor keeps a group that is stuck, or never at rest, from putting all that ever happens into one trace.
	traceOpenFor = time.Hour

	typesInSpanName = 3
	nodesInSpan     = 10
)

// ForEffects returns ctx in the trace of the group's present work, if it has any.
func (e *Entry) ForEffects(ctx context.Context) context.Context {
	if !e.Trace.IsValid() || !isReconciling(e.Group) {
		return ctx
	}
	return trace.ContextWithRemoteSpanContext(ctx, e.Trace)
}

// ForCommit returns ctx in the group's trace, if a service's commit goes on with that work.
// Otherwise it returns ctx as it is, and the commit begins a trace.
func (e *Entry) ForCommit(ctx context.Context, commit *v1.Commit) context.Context {
	if !e.Trace.IsValid() {
		return ctx
	}
	var joins bool
	if open := commit.GetTime().AsTime().Sub(e.traceBegan) < traceOpenFor; slices.ContainsFunc(commit.GetEvents(), startsWork) {
		joins = open && isReconciling(e.Group)
	} else {
		joins = open && e.Group.Reconciling || isReconciling(e.Group)
	}
	if !joins {
		return ctx
	}
	return trace.ContextWithRemoteSpanContext(ctx, e.Trace)
}

// startsWork reports whether an event sets the services to work, as a user's change does.
func startsWork(event *v1.Event) bool {
	return event.GetRepairDue() != nil || event.GetMachineLost() != nil || event.GetPreemptionAnnounced() != nil ||
		event.GetTargetChanged() != nil || event.GetImageAdopted() != nil
}

// isReconciling is false for a group at rest, and for one that has come to a stop in a pause, a halt or outside its window.
func isReconciling(g *group.Group) bool {
	return g != nil && (g.Reconciling && !g.RolloutSuspended() || g.Any(func(n *group.Node) bool {
		return !n.Active() || n.Lost() || n.Starting() || n.Uncordoning || n.Restarting() || n.Draining()
	}))
}

// followTrace switches the entry to the trace of a commit that starts new work. E is the entry after the commit, and before
// is the state that the commit was folded into.
func (e *Entry) followTrace(of trace.SpanContext, commit *v1.Commit, before *group.Group) {
	switch {
	case of.TraceID() == e.Trace.TraceID() && (commit.GetUser() == "" || !of.IsValid()):
	case commit.GetUser() != "" && e.Group.CurrentOperation.GetId() != commit.GetId() && isReconciling(before):
		// A user's small change, such as a pause, doesn't end the rollout's trace.
	default:
		e.Trace, e.traceBegan = of, commit.GetTime().AsTime()
	}
}

func extractTrace(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		msg.SetContext(propagation.TraceContext{}.Extract(msg.Context(), propagation.MapCarrier(msg.Metadata)))
		return next(msg)
	}
}

// traceFold shows when this process learnt of new work. A span for every fold would bury a trace, since each process
// folds each commit, and does so again at each start.
func (v *View) traceFold(next message.HandlerFunc) message.HandlerFunc {
	followingSince := time.Now()
	return func(msg *message.Message) ([]*message.Message, error) {
		written := trace.SpanContextFromContext(msg.Context())
		if !written.IsValid() {
			return next(msg)
		}
		began := time.Now()
		produced, err := next(msg)
		if entry := v.Get(eventlog.PositionOf(msg).GroupID); entry != nil && entry.Trace.Equal(written) && entry.traceBegan.After(followingSince) {
			_, span := spans.Start(msg.Context(), "fold", trace.WithTimestamp(began), trace.WithSpanKind(trace.SpanKindConsumer),
				trace.WithAttributes(spans.Cluster.String(entry.Cluster), spans.Group.String(entry.Group.Name)))
			span.End()
		}
		return produced, err
	}
}

// startCommitSpan names the kinds of event and their nodes, and nothing of what the events hold.
func startCommitSpan(ctx context.Context, commit *v1.Commit, groupName string) (context.Context, trace.Span) {
	ctx, span := spans.Start(ctx, "commit", trace.WithSpanKind(trace.SpanKindProducer))
	if !span.IsRecording() {
		return ctx, span
	}
	var types, nodes []string
	for _, event := range commit.GetEvents() {
		if name := group.TypeOf(event); !slices.Contains(types, name) {
			types = append(types, name)
		}
		if node := event.GetNode(); node != "" && len(nodes) < nodesInSpan && !slices.Contains(nodes, node) {
			nodes = append(nodes, node)
		}
	}
	span.SetName("commit " + strings.Join(types[:min(len(types), typesInSpanName)], ", "))
	span.SetAttributes(
		spans.Cluster.String(commit.GetCluster()), spans.Group.String(groupName),
		attribute.String("drover.commit.id", commit.GetId()), attribute.String("drover.commit.cause", commit.GetCause()),
		attribute.Int64("drover.commit.version", int64(commit.GetVersion())), attribute.Int("drover.commit.event_count", len(commit.GetEvents())),
		attribute.StringSlice("drover.commit.events", types), attribute.StringSlice("drover.commit.nodes", nodes),
	)
	return ctx, span
}
