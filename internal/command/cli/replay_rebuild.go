package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover-project/drover/internal/command/dial"
	"github.com/drover-project/drover/internal/config"
	"github.com/drover-project/drover/internal/engine/keeper"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/checkpoint"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/status"
)

func (r *replayRun) rebuildStatus(ctx context.Context) error {
	settings, err := config.Load(r.config)
	if err != nil {
		return err
	}
	if !config.HasRedis(settings) {
		return errors.New("the configuration has no redis, so the counts are in the memory of `drover serve all`; restart that, and it counts again from the log")
	}
	openRedis, err := dial.RedisOpener(settings.GetRedis())
	if err != nil {
		return err
	}
	js, disconnect, err := dial.Log(ctx, dial.LogOptions{Config: settings, DataDir: r.dataDir, Name: "drover-replay"})
	if err != nil {
		return err
	}
	defer disconnect()
	log, err := eventlog.Find(ctx, js, settings.GetInstallation())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return errors.New("NATS has no log of Drover's, so there is nothing to rebuild from; check nats.url or --data-dir")
	} else if err != nil {
		return err
	}
	redis, err := openRedis(log.ID())
	if err != nil {
		return err
	}
	defer redis.Close()

	var logErr error
	done, err := redis.Rebuild(ctx, func() (records map[string]status.Record, _ error) {
		records, logErr = r.countsInLog(ctx, log, checkpoint.New(js, log.ID(), 0))
		return records, logErr
	})
	switch {
	case logErr != nil:
		return logErr
	case err != nil:
		return fmt.Errorf("redis: %w; check redis.url and its credentials, and run the command again", err)
	case r.format != formatTable:
		return r.printData(fmt.Appendf(nil, `{"written_count":%d,"corrected_count":%d,"dropped_count":%d}`, done.Written, done.Corrected, done.Dropped), false)
	}
	r.stdout.Linef("wrote the counts of %s (%d missing or different before), and dropped %s", group.Plural(done.Written, "group"), done.Corrected, group.Plural(done.Dropped, "dead key"))
	return nil
}

// countsInLog folds the log from the start of its history, and doesn't trust the latest checkpoint.
func (r *replayRun) countsInLog(ctx context.Context, log *eventlog.Log, store *checkpoint.Store) (map[string]status.Record, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	v, err := keeper.ReadFromBase(ctx, log, store)
	if err != nil {
		return nil, err
	}
	records := map[string]status.Record{}
	for _, id := range v.IDs() {
		entry := v.Get(id)
		if entry.Broken != nil {
			r.stderr.Linef("warning: the counts of %s are from before it was stopped: %s", id, entry.Broken)
		}
		if g := entry.Group; g != nil && !g.Deleted {
			records[id] = status.Record{Version: g.Version, Counts: g.Counts()}
		}
	}
	return records, nil
}
