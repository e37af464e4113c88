package packing_test

import (
	"fmt"
	"strings"

	"github.com/drover-project/drover/internal/rules/packing"
	podrules "github.com/drover-project/drover/internal/rules/pods"
)

func each[T any](list []T, f func(T) T) []T {
	mapped := make([]T, len(list))
	for i := range list {
		mapped[i] = f(list[i])
	}
	return mapped
}

func trimmed(s snapshot) snapshot {
	return snapshot{
		Nodes: each(s.Nodes, func(n packing.Node) packing.Node {
			n.Pods = each(n.Pods, podrules.TrimPod)
			return n
		}),
		Pending:        each(s.Pending, podrules.TrimPod),
		DaemonSets:     each(s.DaemonSets, podrules.TrimDaemonSet),
		Claims:         each(s.Claims, podrules.TrimClaim),
		Volumes:        each(s.Volumes, podrules.TrimVolume),
		StorageClasses: each(s.StorageClasses, podrules.TrimStorageClass),
		Namespaces:     each(s.Namespaces, podrules.TrimNamespace),
		Groups:         s.Groups,
		Overruled:      s.Overruled,
		CSINodes:       s.CSINodes,
		ResourceClaims: s.ResourceClaims,
		ResourceSlices: s.ResourceSlices,
		DeviceClasses:  s.DeviceClasses,
	}
}

// describe writes a plan with names for pods, so that plans for copies of them compare.
func describe(plan packing.Plan) string {
	var b strings.Builder
	for _, g := range plan.Growth {
		fmt.Fprintln(&b, "add", g.Group, g.Add, g.Spare, g.Passed)
		for _, p := range g.Pods {
			fmt.Fprintln(&b, " for", p.Name)
		}
	}
	for _, p := range plan.Placements {
		fmt.Fprintln(&b, "place", p.Pod.Name, p.Node, p.Group, p.Stage)
	}
	for _, u := range plan.Unplaced {
		fmt.Fprintln(&b, "leave", u.Pod.Name, u.Problem, u.Reasons)
	}
	return b.String()
}
