//go:build chaos

package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/services"
)

const (
	// storeStepMB is the room that each NATS server has at first, and gains each time that it was full.
	storeStepMB = 16

	tookLease, lostLease, gaveUpLease = "took the lease", "lost the lease", "gave up the lease"
)

// chaosFault does its harm, proves that it did, measures the recovery, and mends what it broke.
type chaosFault struct {
	name   string
	strike func(*chaos)
}

// chaosFaults returns so many shuffled rounds of every fault or, for none, the short form.
func chaosFaults(rounds int, random *rand.Rand) []chaosFault {
	round := []chaosFault{{"an api is killed", (*chaos).killAPI}}
	for _, service := range serviceNames {
		if service == "api" {
			continue
		}
		round = append(round, chaosFault{"the " + service + " is killed", func(c *chaos) { c.killHolder(service) }})
		if rounds > 0 || service == "provisioner" || service == "drainer" {
			round = append(round, chaosFault{"the " + service + " is frozen", func(c *chaos) { c.freezeHolder(service) }})
		}
		if services.Named(service).Uses(services.Kubernetes) && (rounds > 0 || service == "observer") {
			round = append(round, chaosFault{"the " + service + " is cut from Kubernetes", func(c *chaos) { c.cutFromKubernetes(service) }})
		}
	}
	round = append(round,
		chaosFault{"all services are killed", (*chaos).killAllServices},
		chaosFault{"Redis is flushed", (*chaos).emptyRedis},
		chaosFault{"Redis is killed", (*chaos).killRedis},
		chaosFault{"the NATS leader is killed", (*chaos).killNATSLeader},
		chaosFault{"the NATS leader is cut off", (*chaos).cutOffNATSLeader},
		chaosFault{"the API server is killed", (*chaos).killAPIServer},
		chaosFault{"the log's store is full", (*chaos).fillStore},
	)
	if rounds == 0 {
		return round
	}
	var all []chaosFault
	for range rounds {
		random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		all = append(all, round...)
	}
	return all
}

// workCues are the events that give a service work. The others have some at every commit.
var workCues = map[string][]string{
	"scheduler":   {"NodeAvailable", "NodeDeleted"},
	"provisioner": {"NodeRequested", "NodeDrained"},
	"observer":    {"MachineCreated"},
	"drainer":     {"DrainStarted"},
}

// awaitWork returns at some point of a service's reaction to a commit.
func (c *chaos) awaitWork(service string) {
	c.t.Helper()
	c.log.awaitCommit(time.Now(), "work for the "+service, withEvent(workCues[service]...))
	c.dither()
}

func (c *chaos) dither() { <-time.After(time.Duration(c.random.Int64N(int64(20 * time.Millisecond)))) }

// leaseLines counts how often a process has said this of its lease.
func (r *replica) leaseLines(service, message string) int {
	count := 0
	for line := range strings.Lines(r.Output()) {
		if strings.Contains(line, message) && strings.Contains(line, service+"."+clusterName) {
			count++
		}
	}
	return count
}

func (r *replica) holdsLease(service string) bool {
	return r.leaseLines(service, tookLease) > r.termsEnded(service)
}

func (r *replica) termsEnded(service string) int {
	return r.leaseLines(service, lostLease) + r.leaseLines(service, gaveUpLease)
}

func (c *chaos) leaseHolder(service string) (holder, standby *replica) {
	c.t.Helper()
	holder, standby = c.pairs[service][0], c.pairs[service][1]
	testbed.Await(c.t, "one "+service+" to hold the lease", func(context.Context) error {
		if standby.holdsLease(service) {
			holder, standby = standby, holder
		}
		if !holder.holdsLease(service) || standby.holdsLease(service) {
			return errors.New("both do, or neither")
		}
		return nil
	}, holder.Process, standby.Process)
	return holder, standby
}

// killHolder starts the victim again only after the takeover, so that the progress is the standby's.
func (c *chaos) killHolder(service string) {
	c.awaitWork(service)
	holder, standby := c.leaseHolder(service)
	takeovers := standby.leaseLines(service, tookLease)
	holder.Kill()
	c.struckAt = time.Now()
	require.Equal(c.t, -1, holder.Wait(c.t), "the exit code of the %s", service)
	c.awaitProgressOf(service)
	awaitTrue(c.t, "the standby to take the lease", func() bool { return standby.holdsLease(service) || standby.leaseLines(service, tookLease) > takeovers })
	holder.start()
}

func (c *chaos) freezeHolder(service string) {
	release := func() {}
	if service == "provisioner" {
		release = c.holdProviderCall()
	} else {
		c.awaitWork(service)
	}
	holder, _ := c.leaseHolder(service)
	terms := holder.leaseLines(service, tookLease)
	thaw := holder.Freeze(c.t)
	c.struckAt = time.Now()
	release()
	c.awaitProgressOf(service)
	thaw()
	awaitTrue(c.t, "the thawed "+service+" to miss its lease", func() bool { return holder.termsEnded(service) >= terms })
}

// holdProviderCall takes the sim provider's lock until the provisioner has a machine to create or delete. So that call
// goes on after the thaw, when another has done its work. Nor can the provisioner be frozen with the lock, which would
// stop the standby as no cloud would.
func (c *chaos) holdProviderCall() (release func()) {
	lock, err := os.Open(filepath.Join(c.dir, "sim", "lock"))
	require.NoError(c.t, err)
	testbed.Await(c.t, "the provider's lock", func(context.Context) error { return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) })
	c.log.await("a machine to create or delete", func() bool {
		machines := c.machines()
		return slices.ContainsFunc(c.log.group.Nodes, func(n *group.Node) bool {
			_, exists := machines[n.Name]
			return n.Pending() && !exists || n.ReadyToDelete() && exists
		})
	})
	c.dither()
	return func() { require.NoError(c.t, lock.Close()) }
}

func (c *chaos) killAPI() {
	which := c.random.IntN(2)
	victim, failures := c.pairs["api"][which], c.editors.failures[which].Load()
	c.log.awaitCommit(time.Now(), "a change", byUser)
	victim.Kill()
	c.struckAt = time.Now()
	c.recovered("a change through the other", c.editors.awaitAcknowledged(c.struckAt, 1-which))
	awaitTrue(c.t, "a call to the dead api", func() bool { return c.editors.failures[which].Load() > failures })
	c.mendedAt = time.Now()
	victim.start()
	c.recovered("a change through it", c.editors.awaitAcknowledged(c.mendedAt, which))
}

func (c *chaos) killAllServices() {
	c.awaitWork("provisioner")
	for _, pair := range c.pairs {
		for _, r := range pair {
			r.Kill()
			require.Equal(c.t, -1, r.Wait(c.t), "the exit code of %v", r.args)
		}
	}
	c.struckAt = time.Now()
	c.flushRedis()
	for _, pair := range c.pairs {
		for _, r := range pair {
			r.start()
		}
	}
	c.awaitChangeAndStep(c.struckAt)
}

func (c *chaos) emptyRedis() {
	aggregators := c.pairs["status-aggregator"]
	noticed := func() int {
		return strings.Count(aggregators[0].Output()+aggregators[1].Output(), "writing every group again") +
			aggregators[0].leaseLines("status-aggregator", tookLease) + aggregators[1].leaseLines("status-aggregator", tookLease)
	}
	// An aggregator that has only just taken over has left no mark to miss.
	c.awaitCountsAfter(time.Now())
	before := noticed()
	c.flushRedis()
	c.struckAt = time.Now()
	c.awaitProgressOf("status-aggregator")
	awaitTrue(c.t, "an aggregator to write every group again", func() bool { return noticed() > before })
}

func (c *chaos) killRedis() {
	c.redis.Stop()
	c.struckAt = time.Now()
	awaitTrue(c.t, "the aggregator to miss Redis", func() bool {
		holder, _ := c.leaseHolder("status-aggregator")
		_, findings := holder.probe("/readyz")
		return strings.Contains(findings, "connection refused")
	})
	// Neither reads nor the rollout need it.
	require.EqualValues(c.t, chaosPromise.nodes, c.get().GetStatus().GetTargetNodeCount())
	c.log.awaitCommit(c.struckAt, "a node to go without Redis", withEvent("NodeDeleted"))
	c.mendedAt = time.Now()
	c.redis.Start()
	c.awaitProgressOf("status-aggregator")
}

func (c *chaos) killNATSLeader() {
	leader := c.log.awaitReplicated()
	c.awaitWork("provisioner")
	named(c.t, c.servers, leader).Stop()
	c.struckAt = time.Now()
	c.awaitChangeAndStep(c.struckAt)
	require.NotEqual(c.t, leader, c.log.awaitLeader(), "the log's leader")
	testbed.StartTogether(c.t, named(c.t, c.servers, leader))
}

// cutOffNATSLeader leaves the server its clients, which have to find another by themselves.
func (c *chaos) cutOffNATSLeader() {
	leader := named(c.t, c.servers, c.log.awaitReplicated())
	whole := c.log.js
	c.log.useServers(jetStreamOf(c.t, urlsOf(allBut(c.servers, leader))))
	c.awaitWork("provisioner")
	mend := leader.CutOff()
	c.struckAt = time.Now()
	c.awaitChangeAndStep(c.struckAt)
	c.awaitReplicas()
	c.recovered("every process is ready", time.Now())
	mend()
	c.log.useServers(whole)
}

// cutFromKubernetes mends the cut only after the takeover, so that the progress is the standby's.
func (c *chaos) cutFromKubernetes(service string) {
	c.awaitWork(service)
	holder, standby := c.leaseHolder(service)
	mend := c.toKubernetes[holder].Cut()
	c.struckAt = time.Now()
	awaitTrue(c.t, "the standby to take the lease", func() bool { return standby.holdsLease(service) })
	c.recovered("the standby has the lease", time.Now())
	holder.awaitUnready("Kubernetes")
	c.log.awaitCommit(time.Now(), "a node to go", withEvent("NodeDeleted"))
	mend()
}

func (c *chaos) killAPIServer() {
	c.awaitWork("drainer")
	restart := c.plane.KillAPIServer()
	c.struckAt = time.Now()
	_, err := c.plane.Client.Discovery().ServerVersion()
	require.Error(c.t, err, "a call to the dead API server")
	restart()
	c.mendedAt = time.Now()
	// Between them, these need the watches of the observer, the drainer and the provisioner.
	for _, event := range []string{"NodeReady", "NodeDrained", "NodeDeleted"} {
		c.recovered(event, c.log.awaitCommit(c.mendedAt, event, withEvent(event)).storedAt)
	}
}

func storeLimit(megabytes int) string { return fmt.Sprintf("max_file_store: %dMB", megabytes) }

// fillStore makes room as the manual says. A full cluster has no leader, so nothing can be deleted from it.
func (c *chaos) fillStore() {
	const filler = "FILLER"
	js := c.log.js
	testbed.Await(c.t, "a stream to fill", briefly(func(ctx context.Context) error {
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: filler, Replicas: len(c.servers)})
		return err
	}))
	holder, _ := c.leaseHolder("scheduler")
	terms := holder.leaseLines("scheduler", tookLease)
	testbed.Await(c.t, "NATS to be full", briefly(func(ctx context.Context) (err error) {
		for err == nil {
			_, err = js.Publish(ctx, filler, make([]byte, 512<<10))
		}
		if errors.Is(eventlog.ExplainFull(err), eventlog.ErrFull) {
			return nil
		}
		return err
	}))
	c.struckAt = time.Now()
	failures := c.editors.allFailures()
	awaitTrue(c.t, "a change to fail and a lease to lapse", func() bool {
		return c.editors.allFailures() > failures && holder.termsEnded("scheduler") >= terms
	})

	for _, server := range c.servers {
		server.Stop()
		replaceInFile(c.t, filepath.Join(server.Dir, "nats.conf"), storeLimit(c.storeMB), storeLimit(c.storeMB+storeStepMB))
	}
	c.storeMB += storeStepMB
	c.mendedAt = time.Now()
	testbed.StartTogether(c.t, c.servers...)
	c.awaitChangeAndStep(c.mendedAt)
}
