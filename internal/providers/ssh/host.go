package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/pkg/provider"
)

var errOccupied = errors.New("it is a node that Drover has no claim for, so it is left alone; adopt it, or drain and reset it by hand and remove /etc/drover")

// host is a connection to one host.
type host struct {
	client *ssh.Client
	config *configv1.SshProvider
	shell  string
	// owner is the name of the node that the host is, or empty for a free host.
	owner string
}

// onClaimedHost is onHost, but fails with errOccupied if the host says that it is another node. The claim may be from an old backup.
func (p *Provider) onClaimedHost(ctx context.Context, c claim, work func(*host) error) error {
	return p.onHost(ctx, c.Address, func(h *host) error {
		if h.owner != "" && h.owner != c.Name {
			return errOccupied
		}
		return work(h)
	})
}

// onHost logs in, reads which node the host is, and runs work.
func (p *Provider) onHost(ctx context.Context, address string, work func(*host) error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("host %s: %w", address, err)
		}
	}()
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	h := &host{config: p.config, shell: "sh"}
	if p.dialer.user != "root" {
		h.shell = "sudo -n sh"
	}
	if h.client, err = p.dialer.dial(ctx, address); err != nil {
		return err
	}
	output, err := h.run(ctx, "finding its owner", ownerScript)
	if err != nil {
		return err
	}
	// A login may print something first.
	_, h.owner, _ = strings.Cut(output, ownerPrefix)
	return work(h)
}

func (h *host) reset(ctx context.Context) error {
	_, err := h.run(ctx, "reset_command", inSubshell(cmp.Or(h.config.GetResetCommand(), defaultReset))+"rm -rf /etc/drover")
	return err
}

func (h *host) join(ctx context.Context, joinScript string, request provider.Request) error {
	_, err := h.run(ctx, "join_command", joinScript+environment(request)+inSubshell(cmp.Or(h.config.GetJoinCommand(), defaultJoin)))
	if failed, ok := errors.AsType[*commandError](err); ok && request.Join.Token != "" {
		failed.output = strings.ReplaceAll(failed.output, request.Join.Token, "<token>")
	}
	return err
}

// reboot returns once the connection has died, which is how a host shows that it has gone down.
func (h *host) reboot(ctx context.Context) error {
	_, err := h.run(ctx, "reboot_command", inSubshell(cmp.Or(h.config.GetRebootCommand(), defaultReboot)))
	if failed, ok := errors.AsType[*commandError](err); ok && !failed.killed {
		return err
	}
	for ticks := time.Tick(100 * time.Millisecond); h.responds(); {
		<-ticks
	}
	return ctx.Err()
}

func (h *host) responds() bool {
	timeout := time.AfterFunc(loginTimeout, func() { _ = h.client.Close() })
	defer timeout.Stop()
	_, _, err := h.client.SendRequest("keepalive@openssh.com", true, nil)
	return err == nil
}

// commandError means that the host ran a script, and that it failed.
type commandError struct {
	what, output string
	status       int
	killed       bool
}

func (e *commandError) Error() string {
	const shownBytes = 250
	return fmt.Sprintf("%s exited with %d: %s", e.what, e.status, strings.TrimSpace(e.output[max(0, len(e.output)-shownBytes):]))
}

// run sends the script as input, to keep it out of the process list. The braces keep half a script from running.
func (h *host) run(ctx context.Context, what, script string) (string, error) {
	session, err := h.client.NewSession()
	if err != nil {
		return "", err
	}
	defer session.Close()
	var stdout, stderr tailBuffer
	session.Stdin, session.Stdout, session.Stderr = strings.NewReader("{\nset -eu\n"+script+"\n} </dev/null\n"), &stdout, &stderr
	err = session.Run(h.shell)
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return "", &commandError{what: what, output: string(stdout) + string(stderr), status: exit.ExitStatus(), killed: exit.Signal() != ""}
	}
	if err != nil {
		return "", fmt.Errorf("the connection ended during %s: %w", what, cmp.Or(ctx.Err(), err))
	}
	return string(stdout), nil
}

// tailBuffer keeps the end of what is written to it.
type tailBuffer []byte

func (t *tailBuffer) Write(p []byte) (int, error) {
	const keptBytes = 4 << 10
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-keptBytes):]
	return len(p), nil
}
