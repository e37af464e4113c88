package dial

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover-project/drover/internal/config"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/store/datadir"
)

// DataDirUsage describes the flag --data-dir of a command that calls Log.
const DataDirUsage = "the data `folder` of 'drover serve all', for a configuration without nats"

// CheckDataDir fails unless exactly one of the configuration and --data-dir says where the log is.
func CheckDataDir(settings *configv1.Config, dataDir string) error {
	switch embedded := config.EmbedsNATS(settings); {
	case embedded && dataDir == "":
		return errors.New("the configuration has no nats, so the log is in a data directory; name it with --data-dir, or set nats.url")
	case !embedded && dataDir != "":
		return errors.New("--data-dir is for the embedded NATS server, and the configuration has nats.url; leave out one of them")
	}
	return nil
}

// LogOptions say where a command finds the log.
type LogOptions struct {
	Config  *configv1.Config
	DataDir string
	// Name identifies the connection in the server's monitoring.
	Name string
	// Create allows a data directory that no Drover has used.
	Create bool
}

// Log connects a command to the configuration's NATS server, or else to the embedded one of the data directory, whether
// its process runs or not. Open other files first, for the reason that datadir.Connect gives.
func Log(ctx context.Context, opts LogOptions) (_ jetstream.JetStream, disconnect func(), err error) {
	if err := CheckDataDir(opts.Config, opts.DataDir); err != nil {
		return nil, nil, err
	}
	var conn *nats.Conn
	if opts.DataDir == "" {
		if conn, err = NATS(opts.Config.GetNats(), opts.Name); err != nil {
			return nil, nil, err
		}
		disconnect = conn.Close
	} else {
		embedded, err := datadir.Connect(ctx, opts.DataDir, opts.Config.GetInstallation(), opts.Create, nats.Name(opts.Name))
		if err != nil {
			return nil, nil, err
		}
		conn, disconnect = embedded.Conn, embedded.Close
	}
	js, err := jetstream.New(conn)
	if err != nil {
		disconnect()
		return nil, nil, err
	}
	return js, disconnect, nil
}
