package sim

import (
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/drover-project/drover/internal/config/check"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

// Defaults are the settings that a configuration gets where it leaves them out.
var Defaults = &configv1.Provider{Kind: &configv1.Provider_Sim{Sim: &configv1.SimProvider{BootTime: durationpb.New(0)}}}

// CheckConfig checks the cluster at this path of the configuration.
func CheckConfig(c *check.Checker, field string, cluster *configv1.Cluster) {
	settings, path := cluster.GetProvider().GetSim(), field+".provider.sim."
	c.Required(path+"state_dir", settings.GetStateDir(), "give a folder that all provisioners share")
	c.Duration(path+"boot_time", settings.GetBootTime(), 0)
}
