// Package aws makes machines as EC2 instances. docs/provider-aws.md describes it.
package aws

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/time/rate"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/providers/keylock"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// Options are what a Provider works with.
type Options struct {
	// Config has its defaults filled in.
	Config *configv1.AwsProvider
	// Installation and Cluster are Drover's names.
	Installation, Cluster string
	// HasCloudController is set if the kubelets expect one. It and the catalog's Images are for Check.
	HasCloudController bool
	Images             []*v1.Image
	// Pace is the first wait for an instance to change, and every other wait derives from it. Default: one second.
	Pace time.Duration
}

// Provider implements provider.Provider, Adopter, Cataloger, JoinWatcher and Notifier. All of its lasting state is in the
// instances' tags.
type Provider struct {
	Options
	clients

	// launches keeps to EC2's own limit, and polls to half of that for reads, which the whole account shares.
	launches, polls *rate.Limiter

	creating keylock.Locks
	// nextLaunches has, by name, how far an unfinished create has come with its client tokens.
	nextLaunches sync.Map
	memory       memory
	// images has each AMI that has been read, by its id. What Drover uses of one never changes.
	images sync.Map
	// clusterTags is by the ids of a template's security groups.
	clusterTags sync.Map
}

// Open reads the SDK's configuration, and makes no call.
func Open(ctx context.Context, options Options) (_ *Provider, err error) {
	options.Pace = cmp.Or(options.Pace, time.Second)
	p := &Provider{Options: options, launches: rate.NewLimiter(rate.Every(options.Pace/2), 5), polls: rate.NewLimiter(rate.Every(options.Pace/10), 50)}
	p.clients, err = connect(ctx, options)
	return p, err
}

// Get implements provider.Provider.
func (p *Provider) Get(ctx context.Context, name string) (provider.Machine, error) {
	instance, err := p.mustFind(ctx, name)
	if err != nil {
		return provider.Machine{}, err
	}
	return p.describe(ctx, instance)
}

// List implements provider.Provider.
func (p *Provider) List(ctx context.Context, installation, cluster string) ([]provider.Machine, error) {
	listed, err := p.instancesWhere(ctx, filter("tag:"+tagKeys.Installation, installation), filter("tag:"+tagKeys.Cluster, cluster))
	var notices map[string]notice
	if err == nil {
		notices, err = p.notices(ctx, "")
		p.memory.forgetOld()
	} else if isOutage(err) {
		listed = p.knownInstances(ctx)
	}
	if isOutage(err) {
		err = fmt.Errorf("%w: %w", provider.ErrIncomplete, err)
	} else if err != nil {
		return nil, err
	}
	byName := map[string][]*types.Instance{}
	for _, instance := range listed {
		if tags := tagsOf(instance); nameOf(instance) != "" && tags.Installation == installation && tags.Cluster == cluster {
			byName[nameOf(instance)] = append(byName[nameOf(instance)], instance)
		}
	}
	var machines []provider.Machine
	for name, named := range byName {
		if live := slices.DeleteFunc(slices.Clone(named), terminated); len(live) > 1 {
			slog.WarnContext(ctx, "several instances have one node's name; Drover sweeps the others once that node is gone", "node", name)
		}
		if instance := p.choose(named); instance != nil {
			machines = append(machines, p.machineOf(instance, notices[idOf(instance)]))
		}
	}
	return machines, err
}

// JoinFailure implements provider.JoinWatcher.
func (p *Provider) JoinFailure(ctx context.Context, name string) (string, error) {
	if err := p.polls.Wait(ctx); err != nil {
		return "", err
	}
	instance, err := p.mustFind(ctx, name)
	if err != nil {
		return "", err
	}
	// Only Nitro has the latest output. Xen has what was printed until shortly after the boot.
	console, err := p.getConsoleOutput(ctx, &ec2.GetConsoleOutputInput{InstanceId: instance.InstanceId, Latest: new(true)})
	if codeOf(err) == "UnsupportedOperation" {
		console, err = p.getConsoleOutput(ctx, &ec2.GetConsoleOutputInput{InstanceId: instance.InstanceId})
	}
	if err != nil {
		return "", err
	}
	text, err := base64.StdEncoding.DecodeString(awssdk.ToString(console.Output))
	if err != nil {
		return "", fmt.Errorf("read the console of %s: %w", name, err)
	}
	return provider.LastJoinFailure(string(text)), nil
}
