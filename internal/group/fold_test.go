package group_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/testing/grouptest"
	"github.com/drover-project/drover/internal/testing/seeded"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

var (
	requested = &v1.NodeRequested{Revision: 1}
	retired   = &v1.NodeRetired{Reason: v1.NodeRetired_OUTDATED}
)

// running has converged on the available nodes 0, 1 and so on. Its strategy lets a test add and retire at will.
func running(t require.TestingT, size int) *grouptest.History {
	h := grouptest.New(t, grouptest.Spec(size, &v1.NodeGroupDeploymentStrategy{MaxSurge: grouptest.Count(100), MaxUnavailable: grouptest.Count(100)}))
	for i := range size {
		add(h, fmt.Sprint(i), 1)
	}
	h.Record("", &v1.NodeGroupConverged{})
	return h
}

func add(h *grouptest.History, name string, revision int64) {
	h.Record(name, &v1.NodeRequested{Revision: revision})
	h.Boot(h.Node(name))
}

func emptyPayload(eventType string) proto.Message {
	found, _ := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName("drover.v1." + eventType))
	return found.New().Interface()
}

var autoscaled = &v1.NodeGroupSpec{Size: &v1.NodeGroupSpec_Autoscaling{Autoscaling: &v1.NodeGroupAutoscalingSpec{MaxNodeCount: 3}}}

// headStarts bring node 0 to where a random walk rarely gets.
var headStarts = []func(*grouptest.History){
	func(*grouptest.History) {},
	func(h *grouptest.History) { h.Record("0", &v1.NodeUnhealthy{}, &v1.RepairBraked{}) },
	func(h *grouptest.History) { h.Record("0", &v1.RestartRequested{}, &v1.NodeDrained{}) },
	func(h *grouptest.History) {
		h.Record("0", &v1.RestartRequested{}, &v1.NodeDrained{}, &v1.MachineRestarted{})
	},
	func(h *grouptest.History) {
		h.Edit(func(spec *v1.NodeGroupSpec) { spec.Size = autoscaled.GetSize() })
		h.Record("", &v1.TargetChanged{From: int64(h.Target()), To: int64(h.Target() - 1), Nodes: []string{"0"}})
		h.Record("0", &v1.NodeRetired{Reason: v1.NodeRetired_SCALE_IN}, &v1.DrainStarted{})
	},
	func(h *grouptest.History) { h.Record("0", &v1.RestartRequested{}, &v1.HookStarted{Name: "hook"}) },
	func(h *grouptest.History) {
		h.Edit(func(spec *v1.NodeGroupSpec) { spec.Hooks = []*v1.Hook{{Name: "hook", When: v1.Hook_BEFORE_READY}} })
	},
	func(h *grouptest.History) {
		h.Record("0", &v1.ReplacementRequested{}, &v1.NodeRetired{Reason: v1.NodeRetired_REPLACED}, &v1.DrainStarted{},
			&v1.WorkloadsMoving{Workloads: []*v1.MovedWorkload{{Name: "Deployment shop/web"}}}, &v1.NodeDrained{Leftovers: true}, &v1.MachineDeleted{})
	},
	func(h *grouptest.History) {
		h.Record("0", &v1.MachineLost{}, &v1.NodeRetired{Reason: v1.NodeRetired_MACHINE_LOST}, &v1.NodeDrained{Leftovers: true}, &v1.MachineDeleted{}, &v1.VolumesDetached{})
	},
	func(h *grouptest.History) {
		h.Record("0", &v1.MachineLost{}, &v1.NodeRetired{Reason: v1.NodeRetired_MACHINE_LOST}, &v1.NodeDrained{}, &v1.MachineDeleted{},
			&v1.NodeDeleted{Finalizers: []string{"example.com/keep"}})
	},
	func(h *grouptest.History) {
		h.Edit(func(spec *v1.NodeGroupSpec) { spec.Size = autoscaled.GetSize() })
		h.Record("", &v1.TargetChanged{From: int64(h.Target()), To: int64(h.Target() + 1), Reason: v1.TargetChanged_PROVISIONING_REQUEST, RequestUid: "request"})
	},
	func(h *grouptest.History) {
		h.Edit(func(spec *v1.NodeGroupSpec) { spec.Size = autoscaled.GetSize() })
		h.Record("", &v1.SwapStarted{Nodes: []string{"0"}, Offerings: []*v1.Offering{{Platform: "cpu-e2"}}})
	},
	adoptAnother,
	func(h *grouptest.History) {
		adoptAnother(h)
		h.Record("1", &v1.NodeRetired{Reason: v1.NodeRetired_REPAIR}, &v1.NodeDrained{})
	},
	func(h *grouptest.History) {
		adoptAnother(h)
		h.Record("1", &v1.NodeRetired{Reason: v1.NodeRetired_REPAIR}, &v1.NodeDrained{}, &v1.NodeLeftToOwner{})
	},
}

// adoptAnother makes node 1 an adopted one.
func adoptAnother(h *grouptest.History) {
	if h.Node("1") != nil {
		h.Record("1", retired, &v1.NodeDrained{}, &v1.MachineDeleted{}, &v1.NodeDeleted{})
	}
	h.Scale(2)
	h.Edit(func(spec *v1.NodeGroupSpec) { spec.Adopt = &v1.Adopt{NodeSelector: map[string]string{"a": "b"}} })
	h.Record("1", &v1.NodeAdopted{Revision: 1, Identity: "a"})
	h.Record("", &v1.SelectorMatched{})
}

func anyPayload(t *rapid.T, eventType string) proto.Message {
	small := func() int32 { return rapid.Int32Range(0, 3).Draw(t, "small") }
	payload := emptyPayload(eventType)
	switch e := payload.(type) {
	case *v1.NodeGroupUpdated:
		e.Spec, e.Warnings = grouptest.Spec(int(small()), nil), []string{"careful"}
		e.Spec.Template.Metadata = &v1.NodeMetadataTemplate{Labels: map[string]string{"k8s.io/a": "b", "c": fmt.Sprint(small())}}
		if small() > 1 {
			e.Spec.Size = autoscaled.GetSize()
		}
		if small() == 0 {
			e.Spec.Adopt = &v1.Adopt{NodeSelector: map[string]string{"a": fmt.Sprint(small())}}
		}
		if number := small(); number > 0 {
			e.Revision = grouptest.Revision(int64(number))
		}
	case *v1.TargetChanged:
		e.From = int64(small())
		if e.To = int64(small()); e.GetTo() == e.GetFrom()-1 {
			e.Nodes = []string{"0"}
		} else if e.PodSignatures = []uint64{uint64(small())}; small() > 1 {
			e.Reason, e.RequestUid = v1.TargetChanged_PROVISIONING_REQUEST, "request"
		}
	case *v1.ScaleOutBackedOff:
		e.PodSignature, e.UnusedNodes = uint64(small()), []string{"0"}
	case *v1.ScaleOutResumed:
		e.PodSignature = uint64(small())
	case *v1.ProvisioningEnded:
		e.RequestUid, e.UnusedNodes = "request", []string{"1"}
	case *v1.ClusterAccepted:
		e.ClusterUid, e.Nodes = "rebuilt", []string{"0", "1"}[:small()/2]
	case *v1.CapacityMeasured:
		e.Revision = int64(small())
	case *v1.ImageOffered:
		e.Image = &v1.Image{}
	case *v1.ImageAdopted:
		e.Revision = grouptest.Revision(4)
	case *v1.NodeRequested:
		e.Revision, e.Reason, e.Replaces = int64(small()), v1.NodeRequested_Reason(small()), fmt.Sprint(small())
	case *v1.SwapStarted:
		e.Nodes, e.Offerings, e.Surge = []string{"0"}, make([]*v1.Offering, small()), small()/2
	case *v1.SwapEnded:
		e.Failure = []string{"", "it failed"}[small()/2]
	case *v1.MachineAdopted:
		e.Revision = int64(small())
	case *v1.NodeAdopted:
		e.Revision, e.Identity = int64(small()), "a"
	case *v1.NodeRetired:
		e.Reason = v1.NodeRetired_Reason(small())
	case *v1.RolloutHalted:
		e.Halt = &v1.Halt{RollBackTo: int64(small())}
	case *v1.MachineFailed:
		e.Class = v1.MachineFailed_Class(small())
	case *v1.HookStarted:
		e.Name, e.When = "hook", v1.Hook_When(small())
	case *v1.HookFinished:
		e.Name, e.Passed = "hook", small() > 1
	case *v1.WorkloadsMoving:
		e.Workloads = []*v1.MovedWorkload{{Name: fmt.Sprint("Deployment shop/web-", small()), Ready: small()}}
	case *v1.WorkloadsChecked:
		e.Unhealthy = []*v1.UnhealthyWorkload{{Name: "Deployment shop/web-0", Unschedulable: small() > 1}}
	case *v1.DrainBlocked:
		e.Kind = v1.DrainBlocked_Kind(small() + 1)
	}
	return payload
}

func TestAnyEventIsFoldedOrRefusedAndEarlierStatesStayAsTheyWere(t *testing.T) {
	folded := map[string]bool{"NodeGroupCreated": true}
	seeded.Check(t, 150, func(t *rapid.T) {
		h := running(t, rapid.IntRange(0, 2).Draw(t, "size"))
		if len(h.Nodes) > 0 {
			rapid.SampledFrom(headStarts).Draw(t, "head start")(h)
		}
		starting := []proto.Message{requested, &v1.MachineCreated{}, &v1.NodeJoined{}, &v1.NodeReady{}}
		h.Record("2", starting[:rapid.IntRange(0, len(starting)).Draw(t, "startup")]...)
		g, now, pictures := h.Group, h.Now, map[*group.Group]string{}
		picture := func(g *group.Group) string {
			text, err := json.Marshal(g)
			require.NoError(t, err)
			return string(text)
		}
		for range 25 {
			pictures[g], now = picture(g), now.Add(time.Second)
			node := rapid.SampledFrom([]string{"0", "1", "", "2"}).Draw(t, "node")
			// Trying every type takes the walk deep into a node's life, and folds many times from one state.
			var next []*group.Group
			for _, eventType := range group.EventTypes() {
				if after, err := group.Fold(g, grouptest.Next(g, now, group.NewEvent(node, anyPayload(t, eventType)))); err == nil {
					next, folded[eventType] = append(next, after), true
				}
			}
			if len(next) > 0 {
				g = rapid.SampledFrom(next).Draw(t, "next")
			}
			status := g.Resource().GetStatus()
			require.True(t, !status.GetReconciling() || len(status.GetWaitingFor()) > 0, "status doesn't say what holds the group")
			for _, n := range g.Nodes {
				require.NotZero(t, g.NodeResource(n).GetPhase())
			}
		}
		for earlier, want := range pictures {
			require.Equal(t, want, picture(earlier))
		}
	})
	for _, eventType := range group.EventTypes() {
		require.True(t, folded[eventType], "no case folds %s", eventType)
	}
}

func TestACommitOutOfPlaceIsRefused(t *testing.T) {
	for want, spoil := range map[string]func(*v1.Commit){
		"version 2 follows version 2": func(c *v1.Commit) { c.Version-- },
		"version 4 follows version 2": func(c *v1.Commit) { c.Version++ },
		"is in format 2":              func(c *v1.Commit) { c.Format = 2 },
		"belongs to other":            func(c *v1.Commit) { c.GroupId = "other" },
		"in cluster other":            func(c *v1.Commit) { c.Cluster = "other" },
		"has no events":               func(c *v1.Commit) { c.Events = nil },
		"does not know the event":     func(c *v1.Commit) { c.Events = append(c.Events, &v1.Event{}) },
		"the group exists":            func(c *v1.Commit) { c.Events[0] = grouptest.Created(grouptest.Spec(1, nil)) },
	} {
		h := running(t, 0)
		commit := grouptest.Next(h.Group, h.Now, group.NewEvent("", &v1.RolloutPaused{}))
		spoil(commit)
		_, err := group.Fold(h.Group, commit)
		require.ErrorContains(t, err, want)
	}
}

func TestAnEventOutOfOrderIsRefused(t *testing.T) {
	type events = []proto.Message
	// The last of each list is the one that can't happen.
	for node, lists := range map[string]map[string]events{
		"0": {
			"a second request":                {requested},
			"a second machine":                {&v1.MachineCreated{}},
			"a drain without a retirement":    {&v1.DrainStarted{}},
			"a retirement without a reason":   {&v1.NodeRetired{}},
			"a second retirement":             {retired, retired},
			"a second start of the drain":     {retired, &v1.DrainStarted{}, &v1.DrainStarted{}},
			"a timeout before the drain":      {retired, &v1.DrainTimedOut{}},
			"a deletion before the drain":     {retired, &v1.MachineDeleted{}},
			"leaving with its machine":        {retired, &v1.NodeDrained{}, &v1.NodeDeleted{}},
			"calling off a finished drain":    {retired, &v1.NodeDrained{}, &v1.NodeReinstated{}},
			"ending a drain that was off":     {retired, &v1.DrainStarted{}, &v1.NodeReinstated{}, &v1.NodeDrained{}},
			"a failed start after being up":   {&v1.NodeFailed{}},
			"ready without a machine":         {&v1.MachineLost{}, &v1.NodeReady{}},
			"abandoned without being let go":  {&v1.NodeAbandoned{}},
			"a member that is called a stray": {&v1.StrayMachineFound{}},
			"a group's event on a node":       {&v1.RolloutPaused{}},
		},
		"new": {
			"a node that was not requested": {&v1.MachineCreated{}},
			"an unknown revision":           {&v1.NodeRequested{Revision: 2}},
			"ready before joining":          {requested, &v1.MachineCreated{}, &v1.NodeReady{}},
			"available before ready":        {requested, &v1.MachineCreated{}, &v1.NodeJoined{}, &v1.NodeAvailable{}},
		},
		"": {
			"the end of a group with nodes": {&v1.DeletionRequested{}, &v1.NodeGroupDeleted{}},
			"settling without a halt":       {&v1.NodeGroupSettled{}},
			"rolling back to nowhere":       {&v1.RolloutHalted{Halt: &v1.Halt{RollBackTo: 2}}},
			"a node's event on the group":   {requested},
		},
	} {
		for name, list := range lists {
			h, last := running(t, 1), group.NewEvent(node, list[len(list)-1])
			h.Record(node, list[:len(list)-1]...)
			_, err := group.Fold(h.Group, grouptest.Next(h.Group, h.Now, last))
			require.ErrorContains(t, err, group.TypeOf(last), name)
		}
	}
}

func TestOnlyTheSweepOutlivesADeletedGroup(t *testing.T) {
	h := running(t, 0)
	h.Record("", &v1.DeletionRequested{}, &v1.NodeGroupDeleted{})
	h.Record("leak", &v1.StrayMachineFound{}, &v1.StrayMachineCleared{})
	h.Record("", &v1.ClusterAccepted{ClusterUid: "rebuilt"})
	require.Equal(t, "rebuilt", h.ClusterUID)
	require.Nil(t, h.OpenOperation())
	_, err := group.Fold(h.Group, grouptest.Next(h.Group, h.Now, group.NewEvent("a", requested)))
	require.ErrorContains(t, err, "the group is deleted")
}

func TestOldRevisionsAreForgottenUnlessANodeNeedsThem(t *testing.T) {
	h := running(t, 1)
	for range 40 {
		h.MoveTo(h.NextRevisionNumber())
	}
	require.Len(t, h.Revisions, 21)
	require.NotNil(t, h.Revision(1))
	h.MoveTo(30)
	require.EqualValues(t, 42, h.NextRevisionNumber())
}

func TestEveryTypeOfEventHasADescription(t *testing.T) {
	unknown, seen := group.Describe(&v1.Event{}), map[string]bool{}
	for _, eventType := range group.EventTypes() {
		payload := emptyPayload(eventType)
		switch e := payload.(type) {
		case *v1.NodeStalled:
			e.Reason = "the cluster is away"
		case *v1.DrainBlocked:
			e.Kind = v1.DrainBlocked_BUDGET
		}
		event := group.NewEvent("", payload)
		require.Equal(t, eventType, group.TypeOf(event))
		text := group.Describe(event)
		require.NotContains(t, []string{"", unknown}, text, eventType)
		require.False(t, seen[text], eventType)
		seen[text] = true
	}
	for number, name := range v1.NodeRetired_Reason_name {
		if number != 0 {
			require.Regexp(t, "because .+", group.Describe(group.NewEvent("", &v1.NodeRetired{Reason: v1.NodeRetired_Reason(number)})), name)
		}
	}
	for number, name := range v1.MachineFailed_Class_name {
		require.Regexp(t, "^.+: why$", group.Describe(group.NewEvent("", &v1.MachineFailed{Class: v1.MachineFailed_Class(number), Message: "why"})), name)
	}
}
