package group

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const defaultStartupTimeout, defaultWorkloadTimeout = 15 * time.Minute, 10 * time.Minute

// Strategy is a spec's strategy with its defaults filled in.
type Strategy struct {
	MaxSurge, MaxUnavailable *v1.PercentOrCount

	DrainTimeout, StartupTimeout, MinReady, WorkloadTimeout time.Duration

	HaltOnDrainTimeout  bool
	RollBack            bool
	InPlace             bool
	ChecksWorkloads     bool
	DeletesLocalVolumes bool
}

// StrategyOf returns the strategy that is in force under spec.
func StrategyOf(spec *v1.NodeGroupSpec) Strategy {
	written := spec.GetStrategy()
	surge, unavailable := int64(1), int64(0)
	if spec.GetTemplate().GetNvlink() != nil {
		surge, unavailable = 0, 1
	}
	return Strategy{
		MaxSurge:            orCount(written.GetMaxSurge(), surge),
		MaxUnavailable:      orCount(written.GetMaxUnavailable(), unavailable),
		DrainTimeout:        written.GetDrainTimeout().AsDuration(),
		StartupTimeout:      OrDefault(written.GetStartupTimeout(), defaultStartupTimeout),
		MinReady:            written.GetMinReady().AsDuration(),
		HaltOnDrainTimeout:  written.GetOnDrainTimeout() == v1.NodeGroupDeploymentStrategy_HALT,
		RollBack:            written.GetOnFailure() == v1.Failure_ROLL_BACK,
		InPlace:             written.GetMetadataUpdates() == v1.NodeGroupDeploymentStrategy_IN_PLACE,
		WorkloadTimeout:     OrDefault(written.GetWorkloadTimeout(), defaultWorkloadTimeout),
		ChecksWorkloads:     written.GetWorkloadCheck() == v1.NodeGroupDeploymentStrategy_ON,
		DeletesLocalVolumes: written.GetLocalVolumes() == v1.NodeGroupDeploymentStrategy_DELETE,
	}
}

func orCount(written *v1.PercentOrCount, count int64) *v1.PercentOrCount {
	if written.GetValue() != nil {
		return written
	}
	return &v1.PercentOrCount{Value: &v1.PercentOrCount_Count{Count: count}}
}

// Limits returns max_surge and max_unavailable as numbers of nodes, for a group of this size.
func (s Strategy) Limits(target int) (surge, unavailable int) {
	surge = int(s.MaxSurge.GetCount()) + (int(s.MaxSurge.GetPercent())*target+99)/100
	unavailable = int(s.MaxUnavailable.GetCount()) + int(s.MaxUnavailable.GetPercent())*target/100
	if surge == 0 && unavailable == 0 {
		unavailable = 1
	}
	return surge, unavailable
}

// Proto returns the strategy as status shows it.
func (s Strategy) Proto() *v1.NodeGroupDeploymentStrategy {
	p := &v1.NodeGroupDeploymentStrategy{
		MaxSurge:        s.MaxSurge,
		MaxUnavailable:  s.MaxUnavailable,
		DrainTimeout:    durationpb.New(s.DrainTimeout),
		StartupTimeout:  durationpb.New(s.StartupTimeout),
		MinReady:        durationpb.New(s.MinReady),
		WorkloadTimeout: durationpb.New(s.WorkloadTimeout),
	}
	if s.HaltOnDrainTimeout {
		p.OnDrainTimeout = v1.NodeGroupDeploymentStrategy_HALT
	}
	if s.RollBack {
		p.OnFailure = v1.Failure_ROLL_BACK
	}
	if s.InPlace {
		p.MetadataUpdates = v1.NodeGroupDeploymentStrategy_IN_PLACE
	}
	if !s.ChecksWorkloads {
		p.WorkloadCheck = v1.NodeGroupDeploymentStrategy_OFF
	}
	if s.DeletesLocalVolumes {
		p.LocalVolumes = v1.NodeGroupDeploymentStrategy_DELETE
	}
	return p
}

// StartupDeadline returns when a node that is not available by then has failed.
func (g *Group) StartupDeadline(n *Node) time.Time {
	return n.CreatedAt.Add(g.Strategy.StartupTimeout).Add(g.Strategy.MinReady)
}

// RequestBackoffUntil returns when the group may next request a node, after nodes failed to start.
func (g *Group) RequestBackoffUntil() time.Time {
	failures := g.RevisionForNewNodes().Failures
	if failures.Rounds == 0 {
		return time.Time{}
	}
	first := OrDefault(g.Thresholds.GetFirstRetry(), time.Second)
	longest := OrDefault(g.Thresholds.GetLongestRetry(), 5*time.Minute)
	return failures.LastAt.Add(ExponentialBackoff(first, longest, failures.Rounds-1))
}
