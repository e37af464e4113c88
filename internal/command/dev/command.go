package dev

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/command/serve"
)

// Command returns `drover dev`.
func Command(version string) *cobra.Command {
	opts := Options{Version: version}
	command := &cobra.Command{
		Use:   "dev",
		Short: "Run all of Drover in one process, with simulated machines",
		Long: "Run every service in one process, with embedded NATS, simulated machines and a cluster called dev.\n" +
			"Started again on the same --data-dir, it carries on with the same groups and nodes.",
		Example: "  drover dev\n  drover dev --data-dir ~/.drover --boot-time 10s\n  drover dev --kubeconfig ~/.kube/config   # a real cluster in which KWOK runs",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			// An unset shell variable must not turn into a server that is open or in the clear.
			for _, name := range []string{"tokens-file", "tls-cert", "tls-key"} {
				if flag := command.Flag(name); flag.Changed && flag.Value.String() == "" {
					return fmt.Errorf("--%s is empty; give the path of a file, or leave the flag out", name)
				}
			}
			dataNote := "Its data is in " + opts.DataDir + "."
			if opts.DataDir == "" {
				if opts.DataDir, err = os.MkdirTemp("", "drover-dev-"); err != nil {
					return err
				}
				defer os.RemoveAll(opts.DataDir)
				dataNote = "It forgets everything when it stops; use --data-dir to keep it."
				if opts.Kubeconfig != "" {
					dataNote += " Delete your groups first, or their Nodes stay in the cluster."
				}
			}
			server, err := Start(command.Context(), opts)
			if err != nil {
				return err
			}
			fmt.Fprintf(command.OutOrStdout(), "Drover is running at %s, with the cluster %s.\nThe dashboard is at %[1]s/\n%[3]s\n", server.URL(), Cluster, dataNote)
			<-server.Stopped()
			return server.Close()
		},
	}
	command.Flags().StringVar(&opts.Listen, "listen", "127.0.0.1:7420", "the api's address")
	command.Flags().StringVar(&opts.DataDir, "data-dir", "", "the folder that keeps the log, the machines and the cluster (default: a temporary one)")
	command.Flags().DurationVar(&opts.BootTime, "boot-time", 2*time.Second, "how long a simulated machine takes to boot")
	command.Flags().StringVar(&opts.Kubeconfig, "kubeconfig", "", "use this real cluster, in which KWOK plays the kubelets")
	command.Flags().BoolVar(&opts.Insecure, "insecure-no-auth", false, "allow an address that other machines can reach, without tokens")
	command.Flags().StringVar(&opts.TokensFile, "tokens-file", "", "require the tokens that 'drover token' keeps in this file")
	command.Flags().StringVar(&opts.CertFile, "tls-cert", "", "serve TLS with this PEM certificate")
	command.Flags().StringVar(&opts.KeyFile, "tls-key", "", "the certificate's key")
	command.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	serve.AddLogFlags(command)
	return command
}
