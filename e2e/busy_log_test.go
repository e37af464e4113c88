package e2e_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// backlog is more commits than a process asks for at once.
const backlog = 1500

// keepBusy adds commits of another cluster's group, so that the slowest process stays behind until ctx ends.
func keepBusy(ctx context.Context, t *testing.T, js jetstream.JetStream, behind func()) {
	stream, err := js.Stream(ctx, eventlog.Stream)
	assert.NoError(t, err)
	for version := uint64(0); ctx.Err() == nil; <-time.After(testbed.Tick / 2) {
		var pending uint64
		for info := range stream.ListConsumers(ctx).Info() {
			// The consumer of a process that has ended gets nothing more.
			if info.Delivered.Last != nil && time.Since(*info.Delivered.Last) < 2*time.Second {
				pending = max(pending, info.NumPending)
			}
		}
		if pending > backlog/2 {
			behind()
		}
		for range backlog - min(pending, backlog) {
			event := group.NewEvent("", &v1.RolloutPaused{})
			if version++; version == 1 {
				event = grouptest.Created(grouptest.Spec(0, nil))
			}
			data, _ := proto.Marshal(&v1.Commit{Format: 1, Id: fmt.Sprint(version), Cluster: "other", GroupId: "busy", Version: version, Time: timestamppb.Now(), Events: []*v1.Event{event}})
			_, err := js.PublishAsync("drover.log.other.busy", data)
			assert.NoError(t, err)
		}
		<-js.PublishAsyncComplete()
	}
}

func TestAProvisionerThatLagsBehindABusyLogStillDeletesAMachine(t *testing.T) {
	t.Parallel()
	server := testbed.NewNATS(t)
	replaceInFile(t, filepath.Join(server.Dir, "nats.conf"), ", sync_interval: always", "")
	server.Start()
	d := configure(t, newTenant(t, testbed.SharedControlPlane(t)), server, testbed.StartRedis(t))
	replaceInFile(t, filepath.Join(d.dir, "drover.yaml"), "lease_ttl: 3s", "lease_ttl: 20s")
	d.bringUp()
	relay := testbed.StartRelay(t, strings.TrimPrefix(server.URL, "nats://"))
	d.restartWith("provisioner", server.URL, "nats://"+relay.Address)
	d.converge(groupSpec{nodes: 1})
	for _, idle := range []string{"autoscaler", "status-aggregator", "observer"} {
		require.Zero(t, d.services[idle].Terminate(t))
	}

	relay.Delay(150 * time.Millisecond)
	busy, stop := context.WithCancel(t.Context())
	lagging, behind := context.WithCancel(busy)
	ended := make(chan struct{})
	go func() { defer close(ended); keepBusy(busy, t, jetStreamOf(t, server.URL), behind) }()
	defer func() { stop(); <-ended }()
	awaitTrue(t, "the provisioner to lag", func() bool { return lagging.Err() != nil })

	d.run("scale", d.group, "0")
	awaitTrue(t, "the machine to be deleted", func() bool { return len(d.machines()) == 0 })
}
