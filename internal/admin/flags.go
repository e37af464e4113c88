package admin

import (
	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	configv1 "github.com/drover-project/drover/internal/config/v1"
	"github.com/drover-project/drover/internal/dial"
)

// takesConfig gives a command --config, and returns where its value goes.
func takesConfig(command *cobra.Command) *string {
	file := command.Flags().String("config", "", "the configuration file")
	_ = command.MarkFlagRequired("config")
	return file
}

// connect leaves it to the caller to close js.Conn().
func connect(settings *configv1.Config, name string) (jetstream.JetStream, error) {
	conn, err := dial.NATS(settings.GetNats(), name)
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn)
}
