package libvirt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/digitalocean/go-libvirt"
	"github.com/digitalocean/go-libvirt/socket/dialers"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

// concurrentLogins is below the 10 at which sshd starts to drop connections that have yet to log in.
const concurrentLogins = 8

// hypervisor is one entry of the configuration.
type hypervisor struct {
	config   *configv1.LibvirtHypervisor
	endpoint endpoint
	timeout  time.Duration
	logins   chan struct{}
}

func (h *hypervisor) poolName() string { return cmp.Or(h.config.GetPool(), "default") }

func (h *hypervisor) networkName() string { return cmp.Or(h.config.GetNetwork(), "default") }

// host is one call's connection to a hypervisor. A request to libvirt can be interrupted only by closing its connection,
// so no two calls share one. That also leaves nothing to repair after the daemon restarts.
type host struct {
	*hypervisor

	rpc *libvirt.Libvirt
	// connCtx is canceled when the connection ends.
	connCtx    context.Context
	disconnect context.CancelCauseFunc

	// domains is what the last read found, unless unreachable says why there is no answer.
	domains     []*domain
	unreachable error
}

// connect returns a host whose connection lasts until ctx ends.
func (h *hypervisor) connect(ctx context.Context) *host {
	connected := &host{hypervisor: h}
	connected.connCtx, connected.disconnect = context.WithCancelCause(ctx)
	connected.unreachable = connected.withTimeout("connect", connected.logIn)
	return connected
}

func (h *host) logIn() error {
	select {
	case h.logins <- struct{}{}:
		defer func() { <-h.logins }()
	case <-h.connCtx.Done():
		return h.connCtx.Err()
	}
	conn, err := h.endpoint.dial(h.connCtx)
	if err != nil {
		return err
	}
	h.rpc = libvirt.NewWithDialer(dialers.NewAlreadyConnected(conn))
	return h.rpc.ConnectToURI(libvirt.ConnectURI(h.endpoint.driver))
}

// close ends the libvirt session first, since the daemon logs an error for each connection that just drops.
func (h *host) close() {
	defer h.disconnect(nil)
	if h.unreachable == nil && h.connCtx.Err() == nil {
		_ = h.withTimeout("disconnect", func() error { return h.interruptible(h.rpc.ConnectClose) })
	}
}

// withTimeout runs work that should be quick. It drops the connection on a timeout, so that one hypervisor can't block the others.
func (h *host) withTimeout(action string, work func() error) error {
	timer := time.AfterFunc(h.timeout, func() { h.disconnect(fmt.Errorf("it gave no answer within %s", h.timeout)) })
	defer timer.Stop()
	return h.wrapError(action, work())
}

// wrapError adds the hypervisor and the action to an error. If Drover closed the connection, it gives the reason for that.
func (h *host) wrapError(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("hypervisor %s: %s: %w", h.endpoint, action, cmp.Or(context.Cause(h.connCtx), err))
}

// interruptible runs a transfer, and returns early if the connection ends. go-libvirt can deadlock when a transfer fails.
func (h *host) interruptible(transfer func() error) error {
	done := make(chan error, 1)
	go func() { done <- transfer() }()
	select {
	case err := <-done:
		return err
	case <-h.connCtx.Done():
		return h.connCtx.Err()
	}
}

// readDomains brings domains up to date.
func (h *host) readDomains() {
	h.domains = nil
	if h.unreachable != nil {
		return
	}
	h.unreachable = h.withTimeout("list the domains", func() error {
		refs, _, err := h.rpc.ConnectListAllDomains(1, 0)
		if err != nil {
			return err
		}
		var domains []*domain
		for _, ref := range refs {
			d, err := h.readDomain(ref)
			if err == nil {
				domains = append(domains, d)
			} else if !libvirt.IsNotFound(err) {
				return fmt.Errorf("domain %s: %w", ref.Name, err)
			}
		}
		h.domains = domains
		return nil
	})
}

// hasCode reports whether the daemon answered with one of these errors.
func hasCode(err error, codes ...libvirt.ErrorNumber) bool {
	answer, ok := errors.AsType[libvirt.Error](err)
	return ok && slices.Contains(codes, libvirt.ErrorNumber(answer.Code))
}

// ignoreCodes returns nil in place of one of these errors.
func ignoreCodes(err error, codes ...libvirt.ErrorNumber) error {
	if hasCode(err, codes...) {
		return nil
	}
	return err
}
