package docker

import (
	"context"
	"errors"
	"fmt"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// Check reports all that keeps the engine from running the catalog's machines. It changes nothing.
func (p *Provider) Check(ctx context.Context) error {
	host, err := p.engineInfo(ctx)
	if err != nil {
		return err
	}
	problems := []error{p.checkNetwork(ctx)}
	for _, image := range p.catalog.GetImages() {
		problems = append(problems, p.checkImage(ctx, image.GetId()))
	}
	for _, platform := range p.catalog.GetPlatforms() {
		for _, preset := range platform.GetPresets() {
			problems = append(problems, checkPreset(host, preset))
		}
	}
	return errors.Join(problems...)
}

func (p *Provider) engineInfo(ctx context.Context) (system.Info, error) {
	found, err := p.engine.Info(ctx, client.InfoOptions{})
	if err != nil {
		return system.Info{}, fmt.Errorf("the Docker engine doesn't answer; start it, or correct provider.docker.host: %w", err)
	}
	return found.Info, nil
}

// invalidError is a reason why no machine can be made until somebody fixes it. It matches provider.ErrInvalid.
type invalidError struct{ error }

func (invalidError) Is(target error) bool { return target == provider.ErrInvalid }

func (p *Provider) checkNetwork(ctx context.Context) error {
	name := p.config.GetNetwork()
	found, err := p.engine.NetworkInspect(ctx, name, client.NetworkInspectOptions{})
	switch {
	case errdefs.IsNotFound(err):
		return invalidError{fmt.Errorf("the Docker engine has no network %q; create it, or correct provider.docker.network", name)}
	case err != nil:
		return fmt.Errorf("inspect network %q: %w", name, err)
	case found.Network.Driver == "host" || found.Network.Driver == "null":
		return invalidError{fmt.Errorf("network %q gives a node no interface of its own; use a bridge network", name)}
	default:
		return nil
	}
}

// checkImage never pulls. Anyone may own the image's name in a registry, and a node has root on the host.
func (p *Provider) checkImage(ctx context.Context, name string) error {
	_, err := p.engine.ImageInspect(ctx, name)
	switch {
	case errdefs.IsNotFound(err) || errdefs.IsInvalidArgument(err):
		return invalidError{fmt.Errorf("the Docker engine has no image %q; build it from deploy/node, pull it, or correct the catalog", name)}
	case err != nil:
		return fmt.Errorf("inspect image %q: %w", name, err)
	default:
		return nil
	}
}

func checkPreset(host system.Info, preset *v1.Preset) error {
	if int(preset.GetVcpus()) > host.NCPU || memoryOf(preset) > host.MemTotal {
		return invalidError{fmt.Errorf("preset %q has %d vCPUs and %d GiB, and the Docker engine only %d and %.1f; use a smaller one, or give the engine more",
			preset.GetName(), preset.GetVcpus(), preset.GetMemoryGibibytes(), host.NCPU, float64(host.MemTotal)/(1<<30))}
	}
	return nil
}
