package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover-project/drover/internal/command/dial"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/store/datadir"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/natsembed"
	"github.com/drover-project/drover/services"
)

// checkEmbeddedLog checks the log in the data directory. It never creates the directory, and locks it only briefly, so that
// the service can start meanwhile. The providers are then tried on a temporary server, with a copy of their claims.
func (d *doctor) checkEmbeddedLog(ctx context.Context) (cleanUp func()) {
	claims := map[string][]byte{}
	var (
		js         jetstream.JetStream
		log        *eventlog.Log
		disconnect func()
	)
	d.check(ctx, "log", func(ctx context.Context) (found string, err error) {
		if d.dataDir == "" {
			return "", warn("there is no nats, so it is in the data directory of `drover serve all`; give --data-dir to check that too")
		}
		js, disconnect, err = dial.Log(ctx, dial.LogOptions{Config: d.config, DataDir: d.dataDir, Name: "drover-doctor"})
		if errors.Is(err, datadir.ErrNoLog) {
			return "", warn("%s holds none yet, and `drover serve all` would start one; if Drover has run before, check --data-dir", d.dataDir)
		} else if err != nil {
			return "", err
		}
		if log, found, err = d.describeLog(ctx, js); err == nil {
			err = providers.ExportClaims(ctx, js, func(name string, data []byte) error { claims[name] = data; return nil })
		}
		return found + "; the embedded NATS server syncs each commit to " + d.dataDir, err
	})
	if log != nil {
		d.checkCopies(ctx, log)
		d.checkGroups(ctx, js, log)
	}
	if disconnect != nil {
		disconnect()
	}
	if !services.AnyUses(d.services, services.Provider) {
		return func() {}
	}
	js, cleanUp, err := temporaryJetStream(ctx, claims)
	if err != nil {
		d.check(ctx, "providers", func(context.Context) (string, error) {
			return "", fmt.Errorf("they can't be tried without a temporary folder: %w; set TMPDIR", err)
		})
		return func() {}
	}
	d.js = js
	return cleanUp
}

func temporaryJetStream(ctx context.Context, claims map[string][]byte) (js jetstream.JetStream, cleanUp func(), err error) {
	folder, err := os.MkdirTemp("", "drover-doctor-")
	if err != nil {
		return nil, nil, err
	}
	server, err := natsembed.Start(folder)
	if err != nil {
		return nil, nil, errors.Join(err, os.RemoveAll(folder))
	}
	conn, err := server.Connect()
	cleanUp = func() {
		conn.Close()
		server.Close()
		_ = os.RemoveAll(folder)
	}
	if err == nil {
		js, err = jetstream.New(conn)
	}
	for name, data := range claims {
		if err == nil {
			err = providers.ImportClaims(ctx, js, 1, name, data)
		}
	}
	if err != nil {
		cleanUp()
		return nil, nil, err
	}
	return js, cleanUp, nil
}
