package serve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/drover-project/drover/internal/command/dial"
	"github.com/drover-project/drover/internal/config"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/store/datadir"
	"github.com/drover-project/drover/internal/store/natsembed"
	"github.com/drover-project/drover/services"
)

// commandGrace is how long a backup or a restore may go on after SIGTERM.
const commandGrace = 20 * time.Second

// checkStores refuses a store that the service can't use, and a flag that would have no effect.
func checkStores(settings *configv1.Config, name string, f flags) error {
	switch {
	case name != allName && config.EmbedsNATS(settings):
		return fmt.Errorf("the configuration has no nats, and the %s reaches the other services only through it; set nats.url, or run `drover serve all --data-dir DIR`", name)
	case slices.Contains(services.Names(services.Redis), name) && !config.HasRedis(settings):
		return fmt.Errorf("the configuration has no redis, which a separate %s needs for the status counts; set redis.url, or run `drover serve all`", name)
	case f.allowEmptyLog && !config.EmbedsNATS(settings):
		return errors.New("--allow-empty-log is for the embedded NATS server, and the configuration has nats.url; leave out the flag")
	}
	return dial.CheckDataDir(settings, f.dataDir)
}

// connectNATS connects the process to the configuration's server, or else starts the embedded one.
func (p *Process) connectNATS(ctx context.Context, name string, f flags) (disconnect func(), err error) {
	if !config.EmbedsNATS(p.Config) {
		p.NATS, err = dial.NATS(p.Config.GetNats(), "drover-"+name, p.natsState.reconnectOptions()...)
		return p.NATS.Close, err
	}
	dir, err := claimDataDir(f.dataDir, p.Config.GetInstallation())
	if err != nil {
		return nil, err
	}
	server, stop, err := p.EmbedNATS(dir)
	if err != nil {
		return nil, errors.Join(err, dir.Unlock())
	}
	socket, err := dir.Listen()
	if err != nil {
		stop()
		return nil, errors.Join(err, dir.Unlock())
	}
	if !f.allowEmptyLog {
		p.guardedDir = f.dataDir
	}
	gateway := server.Serve(socket)
	return func() {
		// A restore stops the services. The embedded server has to stay up until the restore has finished.
		patience, giveUp := context.WithCancel(context.WithoutCancel(ctx))
		defer giveUp()
		defer context.AfterFunc(ctx, func() { time.AfterFunc(commandGrace, giveUp) })()
		gateway.Close(patience)
		stop()
		_ = dir.Unlock()
	}, nil
}

func claimDataDir(path, installation string) (*datadir.Dir, error) {
	if err := datadir.RefuseRoot(path); err != nil {
		return nil, err
	}
	if err := datadir.MakePrivate(path); err != nil {
		return nil, err
	}
	dir, err := datadir.Lock(path)
	if errors.Is(err, datadir.ErrInUse) {
		return nil, fmt.Errorf("%w; stop that process, or wait for its backup or restore to end", err)
	} else if err != nil {
		return nil, err
	}
	if err := dir.Claim(installation); err != nil {
		return nil, errors.Join(err, dir.Unlock())
	}
	return dir, nil
}

// EmbedNATS runs the process on the embedded server of a data directory. The folder's lock keeps every other replica
// off that log, so the services take no lease, and start at once after a crash.
func (p *Process) EmbedNATS(dir *datadir.Dir) (server *natsembed.Server, stop func(), err error) {
	if server, err = dir.StartNATS(); err != nil {
		return nil, nil, err
	}
	if p.NATS, err = server.Connect(p.natsState.reconnectOptions()...); err != nil {
		server.Close()
		return nil, nil, err
	}
	p.onlyReplica = true
	return server, func() { p.NATS.Close(); server.Close() }, nil
}
