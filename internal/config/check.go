package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/drover-project/drover/internal/config/protofile"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/admission"
)

const (
	longestDuration = 365 * 24 * time.Hour
	// NATS refuses a bucket whose entries expire sooner.
	shortestLease = 100 * time.Millisecond
	// The group's own fallbacks, where rollout says nothing.
	rolloutFirstRetry   = time.Second
	rolloutLongestRetry = 5 * time.Minute
)

// shape is what a name must look like.
type shape struct {
	pattern *regexp.Regexp
	rule    string
}

var (
	// These names become values of tags and labels.
	labelValue = shape{
		regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$`),
		"1 to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end",
	}
	// A cluster's name is one token of a NATS subject.
	clusterName = shape{regexp.MustCompile(`^[A-Za-z0-9_-]{1,63}$`), "1 to 63 letters, digits, '-' or '_'"}
	providerID  = shape{regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/-]{0,127}$`), "up to 128 letters, digits and . _ : / -"}
)

// checker collects what is wrong with a configuration as it was written, before defaults.
type checker struct {
	admission.Problems
	document protofile.Document[*configv1.Config]
	// sshHosts has the field of each address so far, since a host can be in only one pool.
	sshHosts map[string]string
}

func item(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }

func (c *checker) config(config *configv1.Config) {
	c.name("installation", config.GetInstallation(), labelValue)
	// Only a section that is left out means the embedded one. A template that left it blank must not start a second log.
	if c.document.Mentioned("nats") {
		c.nats(config.GetNats())
	}
	if c.document.Mentioned("redis") {
		c.redisURL(config.GetRedis().GetUrl())
	}
	c.access(config)

	keyFiles := map[string]string{}
	for i, path := range config.GetSecrets().GetKeyFiles() {
		if path == "" {
			c.Add(item("secrets.key_files", i), "it is empty; give the path of a key, or remove it")
		}
		c.unique(keyFiles, item("secrets.key_files", i), path)
	}

	if len(config.GetClusters()) == 0 {
		c.Add("clusters", "at least one is required; give each a name and a provider")
	}
	var names []string
	seen := map[string]string{}
	namesRead := len(config.GetClusters()) > 0
	for i, cluster := range config.GetClusters() {
		field := item("clusters", i)
		c.cluster(field, cluster)
		c.unique(seen, field+".name", cluster.GetName())
		names = append(names, fmt.Sprintf("%.80q", cluster.GetName()))
		namesRead = namesRead && cluster.GetName() != ""
	}
	if name := config.GetDefaultCluster(); name != "" && seen[name] == "" && namesRead {
		c.Add("default_cluster", "no cluster is called %.80q; use one of %s", name, strings.Join(names, ", "))
	}
}

func (c *checker) nats(nats *configv1.Nats) {
	c.natsURLs(nats.GetUrl())
	if replicas := nats.GetReplicas(); c.document.Written("nats.replicas") && !slices.Contains([]int32{1, 3, 5}, replicas) {
		c.Add("nats.replicas", "the log can't have %d copies; use 1, 3 or 5", replicas)
	}
	c.duration("nats.lease_ttl", nats.GetLeaseTtl(), shortestLease)
}

func (c *checker) cluster(field string, cluster *configv1.Cluster) {
	c.name(field+".name", cluster.GetName(), clusterName)
	if cluster.GetContext() != "" && cluster.GetKubeconfig() == "" && !c.document.HasProblem(field+".kubeconfig") {
		c.Add(field+".context", "a context is part of a kubeconfig, and none is given; set kubeconfig, or remove this")
	}
	c.count(field+".requests_per_second", int64(cluster.GetRequestsPerSecond()))
	c.provider(field, cluster)
	if cluster.GetCatalog() != nil {
		c.catalog(field+".catalog", cluster.GetCatalog())
	}

	c.defaultPreset(field, cluster)
	c.Disk(field+".defaults.boot_disk", cluster.GetDefaults().GetBootDisk())
	if subnet := cluster.GetDefaults().GetSubnetId(); subnet != "" {
		c.name(field+".defaults.subnet_id", subnet, providerID)
	}

	c.allPositive(field+".rollout", cluster.GetRollout())
	c.allPositive(field+".drain", cluster.GetDrain())
	c.allPositive(field+".machines", cluster.GetMachines())
	c.allPositive(field+".repair", cluster.GetRepair())
	if percent := cluster.GetRepair().GetBrakePercent(); percent > 100 {
		c.Add(field+".repair.brake_percent", "%d is out of range; use 1 to 100", percent)
	}
	if cluster.GetRollout().GetNodesPerSpare() == 1 {
		c.Add(field+".rollout.nodes_per_spare", "every node would be a spare; use 2 or more")
	}
	for i, namespace := range cluster.GetSystemNamespaces() {
		c.Namespace(item(field+".system_namespaces", i), namespace)
	}
	c.retries(field+".rollout", cluster.GetRollout(), rolloutFirstRetry, rolloutLongestRetry)
	c.retries(field+".machines", cluster.GetMachines(), defaultFirstRetry, defaultLongestRetry)
}

func (c *checker) name(field, value string, want shape) {
	if value == "" {
		c.Add(field, "it is required; use %s", want.rule)
	} else if !want.pattern.MatchString(value) {
		c.Add(field, "%.80q is not valid; use %s", value, want.rule)
	}
}

// unique refuses a value that seen already has, and otherwise notes its field there.
func (c *checker) unique(seen map[string]string, field, value string) {
	if first, repeated := seen[value]; !repeated {
		seen[value] = field
	} else if value != "" {
		c.Add(field, "it is the same as %s; change or remove one", first)
	}
}

// allPositive checks a section that holds only durations and counts.
func (c *checker) allPositive(section string, settings proto.Message) {
	message := settings.ProtoReflect()
	for i := range message.Descriptor().Fields().Len() {
		field := message.Descriptor().Fields().Get(i)
		path := section + "." + string(field.Name())
		if field.Kind() == protoreflect.Int32Kind {
			c.count(path, message.Get(field).Int())
		} else if duration, ok := message.Get(field).Message().Interface().(*durationpb.Duration); ok {
			c.duration(path, duration, time.Nanosecond)
		}
	}
}

// count refuses a written zero too, which would otherwise turn into the default.
func (c *checker) count(field string, value int64) {
	if value <= 0 && c.document.Written(field) {
		c.Add(field, "%d is not positive; use 1 or more, or remove it for the default", value)
	}
}

func (c *checker) duration(field string, written *durationpb.Duration, least time.Duration) {
	switch value := written.AsDuration(); {
	case written == nil:
	case value > longestDuration:
		c.Add(field, "it is out of range; use at most 365d")
	case value < least && least == time.Nanosecond:
		c.Add(field, "%s is not positive; use a longer time, or remove it for the default", value)
	case value < least:
		c.Add(field, "%s is too short; use %s or more", value, least)
	}
}

type backoff interface {
	GetFirstRetry() *durationpb.Duration
	GetLongestRetry() *durationpb.Duration
}

func (c *checker) retries(section string, written backoff, first, longest time.Duration) {
	first, longest = group.OrDefault(written.GetFirstRetry(), first), group.OrDefault(written.GetLongestRetry(), longest)
	switch {
	case first <= longest || longest <= 0 || first > longestDuration:
	case c.document.HasProblem(section+".first_retry") || c.document.HasProblem(section+".longest_retry"):
	case written.GetFirstRetry() == nil:
		c.Add(section+".longest_retry", "%s is shorter than first_retry, which is %s by default; lower that too", longest, first)
	default:
		c.Add(section+".first_retry", "%s is longer than longest_retry, which is %s; lower this, or raise that", first, longest)
	}
}
