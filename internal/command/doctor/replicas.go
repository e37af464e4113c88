package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover-project/drover/internal/config"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/store/checkpoint"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/secrets"
)

// durableStreams keep the replica count that they were created with. The services update that of the other streams.
var durableStreams = append([]string{eventlog.Stream, secrets.Stream, checkpoint.Stream, checkpoint.IndexStream}, providers.Streams()...)

func (d *doctor) checkReplicas(ctx context.Context) {
	if d.js == nil || config.EmbedsNATS(d.config) {
		return
	}
	wanted := int(d.config.GetNats().GetReplicas())
	d.check(ctx, "replicas", func(ctx context.Context) (string, error) {
		var problems []string
		for _, name := range durableStreams {
			switch stream, err := d.js.Stream(ctx, name); {
			case errors.Is(err, jetstream.ErrStreamNotFound):
			case err != nil:
				return "", fmt.Errorf("stream %s: %w", name, err)
			default:
				problems = append(problems, replicaProblems(stream.CachedInfo(), wanted)...)
			}
		}
		if len(problems) > 0 {
			return "", warn("%s", strings.Join(problems, "\n"))
		}
		return fmt.Sprintf("each stream that exists has %d", wanted), nil
	})
}

func replicaProblems(info *jetstream.StreamInfo, wanted int) (problems []string) {
	name := info.Config.Name
	if info.Config.Replicas != wanted {
		problems = append(problems, fmt.Sprintf("%s has %d, and nats.replicas says %d, which counts only at its creation; run `nats stream edit %[1]s --replicas %[3]d`",
			name, info.Config.Replicas, wanted))
	}
	if info.Cluster == nil {
		return problems
	}
	for _, peer := range info.Cluster.Replicas {
		if peer.Offline || !peer.Current {
			problems = append(problems, fmt.Sprintf("the copy of %s on %s is away or behind; look at that server before you stop another", name, peer.Name))
		}
	}
	return problems
}
