package config

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/rules/catalog"
)

const (
	defaultFirstRetry   = time.Second
	defaultLongestRetry = 2 * time.Minute
)

// FillDefaults sets whatever has a default and is unset, in the configuration and in each of its clusters.
func FillDefaults(config *configv1.Config) {
	config.Nats = cmp.Or(config.GetNats(), &configv1.Nats{})
	config.Nats.Replicas = cmp.Or(config.GetNats().GetReplicas(), 1)
	fill(&config.Nats.LeaseTtl, 10*time.Second)
	api := cmp.Or(config.GetApi(), &configv1.Api{})
	api.GroupsPerCluster = cmp.Or(api.GetGroupsPerCluster(), 2000)
	api.StreamsPerToken = cmp.Or(api.GetStreamsPerToken(), 256)
	api.RequestsPerSecond = cmp.Or(api.GetRequestsPerSecond(), 1000)
	config.Api = api

	for _, cluster := range config.GetClusters() {
		fillCluster(cluster)
	}
	if clusters := config.GetClusters(); len(clusters) == 1 {
		config.DefaultCluster = cmp.Or(config.GetDefaultCluster(), clusters[0].GetName())
	}
}

// fillCluster sets whatever has a default and is unset in one cluster.
// Rollout stays as written, because it goes into the log.
func fillCluster(cluster *configv1.Cluster) {
	cluster.RequestsPerSecond = cmp.Or(cluster.GetRequestsPerSecond(), 200)
	if cluster.GetCatalog() == nil {
		cluster.Catalog = catalog.Builtin()
	}
	if sim := cluster.GetProvider().GetSim(); sim != nil {
		fill(&sim.BootTime, 0)
	}

	drain := cmp.Or(cluster.GetDrain(), &configv1.Drain{})
	fill(&drain.VolumeDetachTimeout, 2*time.Minute)
	fill(&drain.StuckPodTimeout, 5*time.Minute)
	fill(&drain.ForcedGracePeriod, 30*time.Second)
	cluster.Drain = drain

	machines := cmp.Or(cluster.GetMachines(), &configv1.Machines{})
	fill(&machines.PollInterval, 30*time.Second)
	fill(&machines.CallTimeout, 10*time.Minute)
	fill(&machines.SettleTime, 5*time.Minute)
	fill(&machines.FirstRetry, defaultFirstRetry)
	fill(&machines.LongestRetry, defaultLongestRetry)
	fill(&machines.SweepGrace, 10*time.Minute)
	machines.SweepPerMinute = cmp.Or(machines.GetSweepPerMinute(), 3)
	machines.Concurrency = cmp.Or(machines.GetConcurrency(), 64)
	cluster.Machines = machines

	repair := cmp.Or(cluster.GetRepair(), &configv1.Repair{})
	fill(&repair.NotReadyTimeout, 5*time.Minute)
	fill(&repair.UnknownTimeout, 15*time.Minute)
	repair.BrakePercent = cmp.Or(repair.GetBrakePercent(), 20)
	repair.BrakeNodes = cmp.Or(repair.GetBrakeNodes(), 2)
	cluster.Repair = repair
	if len(cluster.GetSystemNamespaces()) == 0 {
		cluster.SystemNamespaces = []string{"kube-system"}
	}
}

func fill(field **durationpb.Duration, fallback time.Duration) {
	if *field == nil {
		*field = durationpb.New(fallback)
	}
}
