package loop

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/trace"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/platform/spans"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Meter is told what a loop does. Its methods are called concurrently.
type Meter interface {
	// Decided follows each turn of a group, with the reason if it has to be taken again.
	Decided(err error)
	// Committed follows a commit of this loop's own, with the state that it was decided on.
	Committed(before *group.Group, commit *v1.Commit)
	// Attempted follows each attempt at an effect.
	Attempted(err error)
}

type noMeter struct{}

func (noMeter) Decided(error)                      {}
func (noMeter) Committed(*group.Group, *v1.Commit) {}
func (noMeter) Attempted(error)                    {}

// startEffectSpan gives no span to the checks that a group at rest has.
func startEffectSpan(ctx context.Context, g *group.Group, key Key) (context.Context, trace.Span) {
	ctx, span := spans.Join(ctx, key.Action)
	if !span.IsRecording() {
		return ctx, span
	}
	subject := key.Subject
	// Viewers list spans by name, so a name holds no pod's.
	if verb, pod, _ := strings.Cut(key.Action, " "); strings.Contains(pod, "/") {
		span.SetName(verb + " the pod")
		subject = pod
	}
	span.SetAttributes(spans.Cluster.String(g.Cluster), spans.Group.String(g.Name), spans.Subject.String(subject))
	return ctx, span
}
