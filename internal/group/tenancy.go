package group

import (
	"slices"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Tenancy is who may run pods on a group's nodes. The zero value is everybody.
type Tenancy struct {
	// Project is the value of the nodes' taint.
	Project string
	// Namespaces are sorted, and empty if the taint is all that keeps pods away.
	Namespaces []string
}

// Tenancy returns what the spec says.
func (g *Group) Tenancy() Tenancy {
	t, share := Tenancy{Project: g.Spec.GetProject()}, g.Spec.GetShareSettings()
	if t.Project != "" && share.GetShareType() != v1.ShareSettings_ORGANIZATION {
		t.Namespaces = append([]string{t.Project}, share.GetProjects()...)
		slices.Sort(t.Namespaces)
		t.Namespaces = slices.Compact(t.Namespaces)
	}
	return t
}

// TenancyPending reports whether the cluster has yet to enforce what the spec says.
func (g *Group) TenancyPending() bool {
	wanted := g.Tenancy()
	return wanted.Project != g.Enforced.Project || !slices.Equal(wanted.Namespaces, g.Enforced.Namespaces)
}
