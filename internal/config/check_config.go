package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "github.com/drover-project/drover/pkg/api/v1"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/drover-project/drover/internal/config/check"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/providers"
)

const (
	// NATS refuses a bucket whose entries expire sooner.
	shortestLease = 100 * time.Millisecond
	// A process that is frozen for longer than the retention could write a commit on a state that is out of date.
	shortestRetention = time.Hour
	// What a group uses if the rollout section does not set them.
	rolloutFirstRetry   = time.Second
	rolloutLongestRetry = 5 * time.Minute
)

var (
	// A cluster's name is one token of a NATS subject.
	clusterName = check.NewFormat(`^[A-Za-z0-9_-]{1,63}$`, "1 to 63 letters, digits, '-' or '_'")
	subnetID    = check.NewFormat(`^[A-Za-z0-9][A-Za-z0-9._:/-]{0,127}$`, "up to 128 letters, digits and . _ : / -")
)

// checker adds the checks of the configuration's own sections to those that providers share.
type checker struct{ *check.Checker }

func (c *checker) config(config *configv1.Config) {
	c.Name("installation", config.GetInstallation(), check.LabelValue)
	// The embedded server is used only if the section is absent. If a template left it blank, that must not start a second log.
	if c.Document.Mentioned("nats") {
		c.nats(config.GetNats())
	}
	if c.Document.Mentioned("redis") {
		c.redisURL(config.GetRedis().GetUrl())
	}
	c.access(config)
	c.history(config.GetHistory())

	for i, path := range config.GetSecrets().GetKeyFiles() {
		if path == "" {
			c.Add(check.Item("secrets.key_files", i), "it is empty; give the path of a key, or remove it")
		}
		c.Unique("key files", check.Item("secrets.key_files", i), path)
	}

	if len(config.GetClusters()) == 0 {
		c.Add("clusters", "at least one is required; give each a name and a provider")
	}
	var names, quoted []string
	for i, cluster := range config.GetClusters() {
		field := check.Item("clusters", i)
		c.cluster(field, cluster)
		c.Unique("clusters", field+".name", cluster.GetName())
		names, quoted = append(names, cluster.GetName()), append(quoted, fmt.Sprintf("%.80q", cluster.GetName()))
	}
	if name := config.GetDefaultCluster(); name != "" && knownAbsent(names, name) {
		c.Add("default_cluster", "no cluster is called %.80q; use one of %s", name, strings.Join(quoted, ", "))
	}
}

// knownAbsent reports whether a name is certainly not in the list. An entry that lacks its name may be the one meant.
func knownAbsent(names []string, name string) bool {
	return len(names) > 0 && !slices.Contains(names, "") && !slices.Contains(names, name)
}

func (c *checker) nats(nats *configv1.Nats) {
	c.natsURLs(nats.GetUrl())
	if replicas := nats.GetReplicas(); c.Document.Written("nats.replicas") && !slices.Contains([]int32{1, 3, 5}, replicas) {
		c.Add("nats.replicas", "the log can't have %d copies; use 1, 3 or 5", replicas)
	}
	c.Duration("nats.lease_ttl", nats.GetLeaseTtl(), shortestLease)
}

func (c *checker) history(history *configv1.History) {
	if retention := history.GetRetention(); retention != nil && retention.AsDuration() < shortestRetention {
		c.Add("history.retention", "%s is too short; use 1h or more, or remove it to keep everything", retention.AsDuration())
	}
	if !c.Document.HasProblem("history.retention") {
		c.Unsupported("history.archive_dir", history.GetArchiveDir() != "" && history.GetRetention() == nil, "without history.retention no commit is trimmed, and so none is archived")
	}
}

func (c *checker) cluster(field string, cluster *configv1.Cluster) {
	c.Name(field+".name", cluster.GetName(), clusterName)
	if cluster.GetContext() != "" && cluster.GetKubeconfig() == "" && !c.Document.HasProblem(field+".kubeconfig") {
		c.Add(field+".context", "a context is part of a kubeconfig, and none is given; set kubeconfig, or remove this")
	}
	c.count(field+".requests_per_second", int64(cluster.GetRequestsPerSecond()))
	c.provider(field, cluster)
	if cluster.GetCatalog() != nil {
		c.catalog(field+".catalog", cluster.GetCatalog(), providers.KindOf(cluster).ListsCatalog)
	}

	c.defaultPreset(field, cluster)
	c.Disk(field+".defaults.boot_disk", cluster.GetDefaults().GetBootDisk())
	c.OptionalName(field+".defaults.subnet_id", cluster.GetDefaults().GetSubnetId(), subnetID)

	c.allPositive(field+".rollout", cluster.GetRollout())
	c.allPositive(field+".drain", cluster.GetDrain())
	c.Duration(field+".autoscaler.scheduler_timeout", cluster.GetAutoscaler().GetSchedulerTimeout(), time.Nanosecond)
	c.Duration(field+".autoscaler.booking_time", cluster.GetAutoscaler().GetBookingTime(), time.Nanosecond)
	c.Duration(field+".autoscaler.batch_time", cluster.GetAutoscaler().GetBatchTime(), 0)
	if percent := cluster.GetAutoscaler().GetMinSavingPercent(); percent < 0 || percent > 100 {
		c.Add(field+".autoscaler.min_saving_percent", "%d is out of range; use 0 to 100", percent)
	}
	c.allPositive(field+".machines", cluster.GetMachines())
	c.allPositive(field+".repair", cluster.GetRepair())
	if percent := cluster.GetRepair().GetBrakePercent(); percent > 100 {
		c.Add(field+".repair.brake_percent", "%d is out of range; use 1 to 100", percent)
	}
	if cluster.GetRollout().GetNodesPerSpare() == 1 {
		c.Add(field+".rollout.nodes_per_spare", "every node would be a spare; use 2 or more")
	}
	if namespace := cluster.GetNamespace(); namespace != "" {
		c.Namespace(field+".namespace", namespace)
	}
	for i, namespace := range cluster.GetSystemNamespaces() {
		c.Namespace(check.Item(field+".system_namespaces", i), namespace)
	}
	c.retries(field+".rollout", cluster.GetRollout(), rolloutFirstRetry, rolloutLongestRetry)
	c.retries(field+".machines", cluster.GetMachines(), defaultFirstRetry, defaultLongestRetry)
}

// allPositive checks a section that holds only durations and counts.
func (c *checker) allPositive(section string, settings proto.Message) {
	message := settings.ProtoReflect()
	for i := range message.Descriptor().Fields().Len() {
		field := message.Descriptor().Fields().Get(i)
		path := section + "." + string(field.Name())
		if field.Kind() == protoreflect.Int32Kind {
			c.count(path, message.Get(field).Int())
			continue
		}
		switch value := message.Get(field).Message().Interface().(type) {
		case *durationpb.Duration:
			least := time.Nanosecond
			if field.Name() == "load_balancer_wait" {
				least = 0
			}
			c.Duration(path, value, least)
		case *v1.PercentOrCount:
			if message.Has(field) && (value.GetCount()+value.GetPercent() <= 0 || value.GetPercent() > 100) {
				c.Add(path, "it is out of range; use 1 or more nodes, or 1%% to 100%%; `drover rollout pause --all` holds every drain")
			}
		}
	}
}

// count refuses a number below 1. An explicit zero would otherwise turn into the default.
func (c *checker) count(field string, value int64) {
	if value <= 0 && c.Document.Written(field) {
		c.Add(field, "%d is not positive; use 1 or more, or remove it for the default", value)
	}
}

type backoff interface {
	GetFirstRetry() *durationpb.Duration
	GetLongestRetry() *durationpb.Duration
}

func (c *checker) retries(section string, written backoff, first, longest time.Duration) {
	first, longest = group.OrDefault(written.GetFirstRetry(), first), group.OrDefault(written.GetLongestRetry(), longest)
	switch {
	case first <= longest || longest <= 0 || first > check.LongestDuration:
	case c.Document.HasProblem(section+".first_retry") || c.Document.HasProblem(section+".longest_retry"):
	case written.GetFirstRetry() == nil:
		c.Add(section+".longest_retry", "%s is shorter than first_retry, which is %s by default; lower that too", longest, first)
	default:
		c.Add(section+".first_retry", "%s is longer than longest_retry, which is %s; lower this, or raise that", first, longest)
	}
}
