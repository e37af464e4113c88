package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	"k8s.io/apimachinery/pkg/util/wait"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// joinFile is the script in /etc that the image's entrypoint runs. Unlike a command or a variable, a file is not part
// of what the engine shows of a container.
const joinFile = "drover-join.sh"

// Create implements provider.Provider. It creates the container, copies the join into it and starts it, and a repeat
// takes the steps that are left.
func (p *Provider) Create(ctx context.Context, request provider.Request) (provider.Machine, error) {
	if !validName(request.Name) {
		return provider.Machine{}, fmt.Errorf("%w: %.80q is no name for a container and its Node; use 2 to 63 small letters, digits, '-' or '.'",
			provider.ErrInvalid, request.Name)
	}
	var found machineContainer
	err := wait.PollUntilContextCancel(ctx, retryInterval, true, func(ctx context.Context) (done bool, err error) {
		if found, err = p.find(ctx, request.Name); !errors.Is(err, provider.ErrNotFound) {
			return true, err
		}
		found, err = p.createContainer(ctx, request)
		// The engine reserves a name some time before it shows the container.
		if errdefs.IsConflict(err) {
			return false, nil
		}
		return true, err
	})
	if err == nil && found.unfinished && found.Tags == request.Tags {
		err = p.joinAndStart(ctx, found.id, request)
		found.Stopped = false
	}
	if err != nil {
		return provider.Machine{}, err
	}
	return found.Machine, nil
}

func (p *Provider) createContainer(ctx context.Context, request provider.Request) (machineContainer, error) {
	host, err := p.engineInfo(ctx)
	if err != nil {
		return machineContainer{}, err
	}
	// Check all that can be checked first, so that a failure leaves no container behind.
	if err := errors.Join(checkPreset(host, request.Preset), p.checkImage(ctx, request.Image.GetId()), p.checkNetwork(ctx)); err != nil {
		return machineContainer{}, err
	}
	if _, err := request.JoinScript(providerID(request.Name), nil); err != nil {
		return machineContainer{}, err
	}
	labels := labelsOf(request)
	created, err := p.engine.ContainerCreate(ctx, client.ContainerCreateOptions{
		Name:       request.Name,
		Config:     &container.Config{Image: request.Image.GetId(), Hostname: request.Name, Labels: labels, Env: []string{"DROVER_POD_CIDR=" + p.config.GetPodCidr()}},
		HostConfig: p.hostConfig(request.Preset, labels),
	})
	if err != nil {
		return machineContainer{}, fmt.Errorf("create container %s: %w", request.Name, err)
	}
	return machineContainer{machineOf(request.Name, labels, container.StateCreated), created.ID, true}, nil
}

// hostConfig grants what a kubelet and containerd need. That is nearly Privileged, which fails on an engine that lacks
// a capability itself, and would hand over all of the host's devices.
func (p *Provider) hostConfig(preset *v1.Preset, labels map[string]string) *container.HostConfig {
	return &container.HostConfig{
		NetworkMode: container.NetworkMode(p.config.GetNetwork()),
		// The machine comes back with the engine, but not after `docker kill` or `docker stop`.
		RestartPolicy: container.RestartPolicy{Name: container.RestartPolicyUnlessStopped},
		Init:          new(true),
		CgroupnsMode:  container.CgroupnsModePrivate,
		CapAdd:        []string{"ALL"},
		CapDrop:       []string{"SYS_RESOURCE"},
		SecurityOpt:   []string{"seccomp=unconfined", "apparmor=unconfined"},
		MaskedPaths:   []string{},
		ReadonlyPaths: []string{},
		Tmpfs:         map[string]string{"/run": "exec"},
		// containerd's overlay file systems can't be nested in the container's own, so /var is a volume.
		Mounts: []mount.Mount{{Type: mount.TypeVolume, Target: "/var", VolumeOptions: &mount.VolumeOptions{Labels: labels}}},
		Resources: container.Resources{
			NanoCPUs: int64(preset.GetVcpus()) * 1e9, Memory: memoryOf(preset), MemorySwap: memoryOf(preset),
			Devices: []container.DeviceMapping{{PathOnHost: "/dev/kmsg", PathInContainer: "/dev/kmsg", CgroupPermissions: "r"}},
		},
	}
}

func (p *Provider) joinAndStart(ctx context.Context, id string, request provider.Request) error {
	host, err := p.engineInfo(ctx)
	if err != nil {
		return err
	}
	request.Template = withHostReserved(request, host)
	script, err := request.JoinScript(providerID(request.Name), kubeletConfig)
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	// Writes to a buffer can't fail.
	_ = writer.WriteHeader(&tar.Header{Name: joinFile, Mode: 0o600, Size: int64(len(script))})
	_, _ = writer.Write([]byte(script))
	_ = writer.Close()
	if _, err := p.engine.CopyToContainer(ctx, id, client.CopyToContainerOptions{DestinationPath: "/etc", Content: &archive}); err != nil {
		return fmt.Errorf("copy the join into container %s: %w", request.Name, err)
	}
	if _, err := p.engine.ContainerStart(ctx, id, client.ContainerStartOptions{}); err != nil {
		return fmt.Errorf("start container %s: %w", request.Name, err)
	}
	return nil
}

func memoryOf(preset *v1.Preset) int64 { return int64(preset.GetMemoryGibibytes()) << 30 }
