package demo

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover-project/drover/internal/command/cli/screen"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/client"
)

// follow waits until the group matches its spec, and returns it. It shows the progress on a terminal, and passes each new
// event to show after adding it to the stats.
func (s *scenario) follow(ctx context.Context, id string, show func(*v1.EventRecord)) (g *v1.NodeGroup, err error) {
	defer s.live.Draw(nil)
	started := time.Now()
	var drawing sync.Mutex
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() (err error) {
		g, err = s.api.Wait(ctx, id, func(p client.Progress) {
			drawing.Lock()
			defer drawing.Unlock()
			s.live.Draw([]string{"", "   " + screen.Headline(p.Group, time.Since(started))})
		})
		return err
	})
	tasks.Go(func() error {
		return s.readUntilAtRest(ctx, id, &s.stats, func(record *v1.EventRecord) {
			drawing.Lock()
			defer drawing.Unlock()
			show(record)
		})
	})
	err = tasks.Wait()
	return g, err
}

// readUntilAtRest adds each new event to the stats and shows it, until the group has converged, or has settled after a halt.
func (s *scenario) readUntilAtRest(ctx context.Context, id string, t *stats, show func(*v1.EventRecord)) error {
	stream, err := s.api.NodeGroups.StreamEvents(ctx, &v1.StreamEventsRequest{Id: id, Follow: true, AfterVersion: t.version})
	if err != nil {
		return err
	}
	defer stream.Close()
	for stream.Receive() {
		for _, record := range stream.Msg().GetItems() {
			if err := t.add(record); err != nil {
				return err
			}
			show(record)
			if record.GetEvent().GetNodeGroupConverged() != nil || record.GetEvent().GetNodeGroupSettled() != nil {
				return nil
			}
		}
	}
	return cmp.Or(stream.Err(), errors.New("the group's events ended before it came to rest"))
}
