package docker

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"
)

const (
	// kubeletEnded starts the line that the image's entrypoint prints after a failed check or the kubelet's end.
	kubeletEnded = "kubelet_once_joined ended"
	shownLines   = 3
)

// JoinFailure implements provider.JoinWatcher, from the container's output.
func (p *Provider) JoinFailure(ctx context.Context, name string) (string, error) {
	found, err := p.find(ctx, name)
	if err != nil {
		return "", err
	}
	var output strings.Builder
	log, err := p.engine.ContainerLogs(ctx, found.id, client.ContainerLogsOptions{ShowStderr: true, Tail: "500"})
	if err == nil {
		defer log.Close()
		_, err = stdcopy.StdCopy(&output, &output, log)
	}
	if err != nil {
		return "", fmt.Errorf("read the output of container %s: %w", name, err)
	}
	runs := strings.Split(output.String(), kubeletEnded)
	if len(runs) == 1 {
		return "", nil
	}
	lines := slices.DeleteFunc(strings.Split(runs[len(runs)-2], "\n"), func(line string) bool {
		// Drop containerd's log lines, and the end of the previous run's last line.
		return line == "" || strings.HasPrefix(line, "time=") || strings.HasPrefix(line, " with status")
	})
	return strings.Join(lines[max(0, len(lines)-shownLines):], "|"), nil
}
