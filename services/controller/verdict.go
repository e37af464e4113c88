package controller

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/drover-project/drover/internal/engine/admit"
	"github.com/drover-project/drover/internal/engine/view"
)

// recheckAfter is how long a verdict lasts that may change unseen. A refused spec may pass after an upgrade of the control
// plane, and a Secret that can't be watched may get another text.
const recheckAfter = 30 * time.Second

// verdict is admission's answer for an object that needs no commit. It spares a busy group a read of its Secret at each change.
type verdict struct {
	inputs  [sha256.Size]byte
	refusal error
	at      time.Time
}

func (c *controller) propose(ctx context.Context, s situation, entry *view.Entry, m manifest) (admit.Proposal, error) {
	if len(m.problems) > 0 {
		return admit.Proposal{}, m.problems
	}
	name, now, groupVersion := s.object.Name, c.loop.Now(), int64(0)
	if s.group != nil {
		groupVersion = s.group.ResourceVersion
	}
	secretVersion, watched := c.watches.Load().secretVersion(c.Config.GetNamespace(), m.secret())
	inputs := sha256.Sum256(fmt.Appendln(nil, string(s.object.Spec), labels.Set(s.object.Labels), secretVersion, entry.ID, groupVersion))
	stored, _ := c.verdicts.Load(name)
	known, _ := stored.(verdict)
	if known.inputs != inputs || (known.refusal != nil || !watched) && now.Sub(known.at) >= recheckAfter {
		proposal, err := c.admit(ctx, entry, m)
		if proposal.Event != nil || err != nil && !isRefusal(err) {
			return proposal, err
		}
		known = verdict{inputs: inputs, refusal: err, at: now}
		c.verdicts.Store(name, known)
	}
	if known.refusal != nil || !watched {
		c.queue.AddAfter(name, known.at.Add(recheckAfter).Sub(now))
	}
	return admit.Proposal{}, known.refusal
}

func (c *controller) admit(ctx context.Context, entry *view.Entry, m manifest) (admit.Proposal, error) {
	spec, err := admit.WithSecret(ctx, c.Cluster, c.Config.GetNamespace(), m.secret(), m.Message.GetSpec())
	if err != nil {
		return admit.Proposal{}, err
	}
	rules := admit.Rules(c.Config, c.Catalogs.Of(c.Config), c.Traits, c.Join, func() (string, error) { return c.Cluster.Version(ctx) })
	metadata := m.Message.GetMetadata()
	return c.admitter.Propose(ctx, rules, entry, admit.Declaration{Name: metadata.GetName(), Labels: metadata.GetLabels(), Spec: spec})
}
