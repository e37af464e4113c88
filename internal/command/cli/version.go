package cli

import (
	"context"
	"encoding/json"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const versionTimeout = 3 * time.Second

func versionCommand(version string) *cobra.Command {
	c := newCall(&cobra.Command{
		Use:     "version",
		Short:   "Show the version of this program, and of the server if it answers",
		Example: "  drover version -o json",
		Args:    Takes(0, 0),
	})
	return c.runs(func(ctx context.Context, _ []string) error {
		ctx, cancel := context.WithTimeout(ctx, versionTimeout)
		defer cancel()
		versions := map[string]string{"client_version": version}
		info, err := c.NodeGroups.GetServerInfo(ctx, &v1.GetServerInfoRequest{})
		if err == nil {
			versions["server_version"] = info.GetVersion()
			err = c.checkCluster(ctx)
		}
		if err != nil {
			defer c.stderr.Linef("warning: %s", c.explain(err))
		}
		if c.format == formatTable {
			c.printFields("", "", []field{{"Client", version}, {"Server", info.GetVersion()}})
			return nil
		}
		data, err := json.Marshal(versions)
		if err != nil {
			return err
		}
		return c.printData(data, false)
	})
}
