// Package dev runs all of Drover in one process, with nothing to install.
package dev

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/drover-project/drover/internal/command/serve"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/kube/memory"
	"github.com/drover-project/drover/internal/platform/telemetry"
	"github.com/drover-project/drover/internal/providers/sim"
	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/services"
	"github.com/drover-project/drover/services/api"
)

// Cluster is the name of the one cluster.
const Cluster = "dev"

// Options are the flags of `drover dev`.
type Options struct {
	Listen  string
	DataDir string
	// BootTime is how long a machine takes to boot. A pod of the embedded cluster takes a quarter of it to start or stop.
	BootTime time.Duration
	// Kubeconfig names a real cluster to use instead of the embedded one.
	Kubeconfig string
	// TokensFile, CertFile and KeyFile are those of the api's configuration.
	TokensFile, CertFile, KeyFile string
	// Insecure allows an address that other machines can reach, without tokens.
	Insecure bool
	Version  string
}

// Server is a running Drover.
type Server struct {
	url     string
	stopped chan struct{}
	failure error
	closers []func() error
	close   func() error
}

// Start returns once the api answers. The server runs until Close, or until ctx ends.
func Start(ctx context.Context, opts Options) (*Server, error) {
	s := &Server{stopped: make(chan struct{})}
	s.close = sync.OnceValue(func() (err error) {
		for _, closeOne := range slices.Backward(s.closers) {
			err = errors.Join(err, closeOne())
		}
		return err
	})
	if err := s.start(ctx, opts); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// URL is the api's address.
func (s *Server) URL() string { return s.url }

// Stopped is closed once the services no longer run.
func (s *Server) Stopped() <-chan struct{} { return s.stopped }

// Close stops everything, and returns the error that stopped it first, if one did.
func (s *Server) Close() error { return s.close() }

func (s *Server) onClose(do func()) { s.closers = append(s.closers, func() error { do(); return nil }) }

func (s *Server) start(ctx context.Context, opts Options) error {
	if opts.BootTime < 0 {
		return fmt.Errorf("--boot-time %s is negative; use 0 or more", opts.BootTime)
	}
	tracing, err := telemetry.Start(ctx, opts.Version, services.Names()...)
	if err != nil {
		return err
	}
	s.onClose(tracing.Close)
	settings := &configv1.Api{TokensFile: opts.TokensFile}
	if opts.CertFile != "" || opts.KeyFile != "" {
		settings.Tls = &configv1.ServerTls{CertFile: opts.CertFile, KeyFile: opts.KeyFile}
	}
	door, err := serve.Listen(opts.Listen, settings, opts.Insecure)
	if err != nil {
		return err
	}
	s.onClose(func() { _ = door.Close() })
	s.url = door.URL
	p := &serve.Process{Version: opts.Version, Services: services.Names(), Listener: door, Tracing: tracing}

	var external kube.Cluster
	if opts.Kubeconfig != "" {
		if external, err = kube.Connect(kube.Options{Kubeconfig: opts.Kubeconfig, UserAgent: "drover-dev", RequestsPerSecond: 500, ShareInformers: true}); err != nil {
			return err
		}
	}
	dir, err := lock(opts.DataDir)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, dir.Unlock)
	if p.Config, err = configure(dir, opts.DataDir, external == nil); err != nil {
		return err
	}
	if err := s.startSimulation(context.WithoutCancel(ctx), opts, external, p); err != nil {
		return err
	}
	_, stopNATS, err := p.EmbedNATS(dir)
	if err != nil {
		return err
	}
	s.onClose(stopNATS)
	return s.run(ctx, p)
}

// startSimulation starts the cluster, unless it is a real one, and the machines.
func (s *Server) startSimulation(ctx context.Context, opts Options, cluster kube.Cluster, p *serve.Process) (err error) {
	simulation := &api.Sim{}
	if cluster == nil {
		podTime := opts.BootTime / 4
		simulation.Cluster, err = memory.New(ctx, memory.Options{StateFile: filepath.Join(opts.DataDir, "cluster.json"), PodStartTime: podTime, PodStopTime: podTime})
		if err != nil {
			return err
		}
		s.closers = append(s.closers, simulation.Cluster.Close)
		cluster = simulation.Cluster
	}
	simulation.Provider, err = sim.Open(ctx, sim.Options{
		Dir: filepath.Join(opts.DataDir, "sim"), Cluster: cluster, BootTime: opts.BootTime, RegisterAgain: simulation.Cluster != nil,
	})
	if err != nil {
		return err
	}
	s.onClose(simulation.Provider.Close)
	p.Sim, p.Kube = simulation, map[string]kube.Cluster{Cluster: cluster}
	p.OpenProvider = func(context.Context, *configv1.Cluster) (provider.Provider, func(), error) {
		return simulation.Provider, func() {}, nil
	}
	return nil
}

func (s *Server) run(ctx context.Context, p *serve.Process) error {
	started := make(chan struct{})
	p.Started = func() { close(started) }
	running, stop := context.WithCancel(ctx)
	go func() {
		defer close(s.stopped)
		s.failure = p.Run(running)
	}()
	s.closers = append(s.closers, func() error {
		stop()
		<-s.stopped
		return s.failure
	})
	select {
	case <-started:
		return nil
	case <-s.stopped:
		return errors.New("the services did not start")
	}
}
