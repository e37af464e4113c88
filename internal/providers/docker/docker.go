// Package docker is the provider whose machines are containers, each with a real kubelet. Their image is built from
// deploy/node.
package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/providers/tagkeys"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// Traits honour no optional field: a container has no disk, interface or cloud-init of its own.
var Traits = provider.Traits{Name: "docker"}

const (
	labelNode = "dev.drover.node"

	// releasedSuffix ends the name of a released machine's container, because labels can't be changed.
	// No machine's own name has an underscore.
	releasedSuffix = "_released"

	// retryInterval is the time between two tries while another call creates or removes the same container.
	retryInterval = 100 * time.Millisecond
)

var tagKeys = tagkeys.Keys{Installation: "dev.drover.installation", Cluster: "dev.drover.cluster", Group: "dev.drover.group", Revision: "dev.drover.revision"}

// Provider implements provider.Provider. It keeps nothing outside the engine.
type Provider struct {
	engine  *client.Client
	config  *configv1.DockerProvider
	catalog *v1.Catalog
}

// Open doesn't wait for the engine. The first call agrees on an API version with it.
func Open(config *configv1.DockerProvider, catalog *v1.Catalog) (*Provider, error) {
	engine, err := client.New(client.WithHost(config.GetHost()))
	if err != nil {
		return nil, fmt.Errorf("provider.docker.host: %w", err)
	}
	return &Provider{engine: engine, config: config, catalog: catalog}, nil
}

// Close leaves the machines running.
func (p *Provider) Close() { _ = p.engine.Close() }

// Get implements provider.Provider.
func (p *Provider) Get(ctx context.Context, name string) (provider.Machine, error) {
	found, err := p.find(ctx, name)
	return found.Machine, err
}

// List implements provider.Provider.
func (p *Provider) List(ctx context.Context, installation, cluster string) ([]provider.Machine, error) {
	listed, err := p.engine.ContainerList(ctx, client.ContainerListOptions{
		All: true, Filters: client.Filters{}.Add("label", tagKeys.Installation+"="+installation, tagKeys.Cluster+"="+cluster),
	})
	if err != nil {
		return nil, fmt.Errorf("list containers: %w", err)
	}
	var machines []provider.Machine
	for _, item := range listed.Items {
		if name := item.Labels[labelNode]; slices.Contains(item.Names, "/"+name) {
			machines = append(machines, machineOf(name, item.Labels, item.State))
		}
	}
	return machines, nil
}

// Delete implements provider.Provider. The container's volume goes with it.
func (p *Provider) Delete(ctx context.Context, name string) error {
	return wait.PollUntilContextCancel(ctx, retryInterval, true, func(ctx context.Context) (bool, error) {
		found, err := p.find(ctx, name)
		if err != nil {
			return true, provider.IgnoreNotFound(err)
		}
		_, err = p.engine.ContainerRemove(ctx, found.id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		if errdefs.IsConflict(err) {
			return false, nil
		}
		return true, provider.IgnoreNotFound(p.wrapError(ctx, "remove", name, err))
	})
}

// Restart implements provider.Provider.
func (p *Provider) Restart(ctx context.Context, name string) error {
	found, err := p.find(ctx, name)
	if err != nil {
		return err
	}
	if found.unfinished {
		return fmt.Errorf("container %s has never run, so it may lack its join; create or delete it", name)
	}
	_, err = p.engine.ContainerRestart(ctx, found.id, client.ContainerRestartOptions{})
	return p.wrapError(ctx, "restart", name, err)
}

// Release implements provider.Provider. It renames the container.
func (p *Provider) Release(ctx context.Context, name string) error {
	found, err := p.find(ctx, name)
	if err != nil || found.Tags == (provider.Tags{}) {
		return provider.IgnoreNotFound(err)
	}
	_, err = p.engine.ContainerRename(ctx, found.id, client.ContainerRenameOptions{NewName: name + releasedSuffix})
	return provider.IgnoreNotFound(p.wrapError(ctx, "rename", name, err))
}

// machineContainer is a machine with its container.
type machineContainer struct {
	provider.Machine
	id string
	// unfinished is set until the container's first start.
	unfinished bool
}

func (p *Provider) find(ctx context.Context, name string) (machineContainer, error) {
	if !validName(name) {
		return machineContainer{}, provider.ErrNotFound
	}
	// Look under the original name first, so that a container that is renamed between the two calls is still found.
	for _, containerName := range []string{name, name + releasedSuffix} {
		found, err := p.engine.ContainerInspect(ctx, containerName, client.ContainerInspectOptions{})
		// The engine also matches a name against the prefix of an id.
		if errdefs.IsNotFound(err) || err == nil && found.Container.Name != "/"+containerName {
			continue
		}
		if err != nil {
			return machineContainer{}, fmt.Errorf("inspect container %s: %w", name, err)
		}
		labels, state := found.Container.Config.Labels, found.Container.State.Status
		if containerName != name {
			labels = nil
		}
		return machineContainer{machineOf(name, labels, state), found.Container.ID, state == container.StateCreated}, nil
	}
	return machineContainer{}, provider.ErrNotFound
}

// wrapError returns ErrNotFound only if the container is really gone. The engine also says "not found" for a missing network.
func (p *Provider) wrapError(ctx context.Context, action, name string, err error) error {
	if err == nil {
		return nil
	}
	if _, findErr := p.find(ctx, name); errors.Is(findErr, provider.ErrNotFound) {
		return findErr
	}
	return fmt.Errorf("%s container %s: %w", action, name, err)
}

// validName allows what can be the name of a Node, a container and a host.
func validName(name string) bool {
	return len(name) > 1 && len(name) <= validation.DNS1123LabelMaxLength && len(validation.IsDNS1123Subdomain(name)) == 0
}

func providerID(name string) string { return "docker://" + name }

func labelsOf(request provider.Request) map[string]string {
	labels := tagKeys.Labels(request.Tags)
	labels[labelNode] = request.Name
	return labels
}

func machineOf(name string, labels map[string]string, state container.ContainerState) provider.Machine {
	machine := provider.Machine{
		Name: name, ProviderID: providerID(name),
		Stopped: state == container.StateCreated || state == container.StateExited || state == container.StateDead,
	}
	// A container inherits its image's labels, and an image may have been committed from a machine.
	if labels[labelNode] == name {
		machine.Tags = tagKeys.Tags(labels)
	}
	return machine
}
