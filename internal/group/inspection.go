package group

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// inspectionLife is how long the scheduler goes on choosing nodes by an inspection that it has used.
const inspectionLife = 30 * time.Second

// Inspection is the drainer's look at what is on the nodes. It is made only when the scheduler has a node to choose, so that
// the churn of pods stays out of the log.
type Inspection struct {
	Requested bool
	// At is when the last one finished, and zero once a change has outdated it.
	At time.Time
	// Used is set once a node has been taken out of service since. An unused one doesn't expire, or a scheduler that lags
	// would never have one.
	Used bool
}

// Findings is what the last inspection found on a node. NodeInspected explains the fields.
type Findings struct {
	LocalVolume               *v1.LocalVolume
	LocalVolumeCount          int
	DoNotDisrupt, Held, Empty bool
	ZonalVolumes              bool
}

// Valid reports whether the scheduler may choose nodes by the findings.
func (i Inspection) Valid(now time.Time) bool {
	return !i.At.IsZero() && (!i.Used || now.Before(i.At.Add(inspectionLife)))
}

// FindingsOf returns what an event says.
func FindingsOf(e *v1.NodeInspected) Findings {
	return Findings{e.GetLocalVolume(), int(e.GetLocalVolumeCount()), e.GetDoNotDisrupt(), e.GetHeld(), e.GetEmpty(), e.GetZonalVolumes()}
}

// Equal compares the volumes by value.
func (f Findings) Equal(other Findings) bool {
	sameVolume := proto.Equal(f.LocalVolume, other.LocalVolume)
	f.LocalVolume = other.LocalVolume
	return sameVolume && f == other
}

// Protects reports whether the findings may keep the node from going. The drainer follows those until they end.
func (f Findings) Protects() bool { return f.LocalVolume != nil || f.DoNotDisrupt }

// KeepsForData reports whether a local volume keeps the node's machine from being deleted.
func (g *Group) KeepsForData(n *Node) bool {
	return n.Findings.LocalVolume != nil && n.Machine == MachineRunning && !g.Strategy.DeletesLocalVolumes && !n.Forced && !g.Deleting()
}

// KeepsForAnnotation reports whether the Node's do-not-disrupt keeps it from being drained. It doesn't hold a repair, or what
// a user has asked for by name.
func (g *Group) KeepsForAnnotation(n *Node) bool {
	return n.Findings.DoNotDisrupt && !n.Lost() && !n.ReplacementRequested && !g.Deleting()
}

// Keeps reports whether the node may not be retired.
func (g *Group) Keeps(n *Node) bool { return g.KeepsForData(n) || g.KeepsForAnnotation(n) }

// KeepsBroken reports whether the node would be replaced as broken, but for its local volumes. Another node stands in for it.
func (g *Group) KeepsBroken(n *Node) bool {
	return n.Active() && n.Lost() && g.KeepsForData(n) && !n.Draining() && !g.RestartMayRepair(n)
}

// DrainForbidden reports whether the node is to be emptied, and must not be. A restart costs no volume.
func (g *Group) DrainForbidden(n *Node) bool {
	return n.Draining() && (g.KeepsForAnnotation(n) || g.KeepsForData(n) && (n.Retired() || !n.Restarting()))
}

// wouldGo reports whether the group wants the node gone, or is shrinking and so might choose it.
func (g *Group) wouldGo(n *Node) bool {
	return n.Draining() || n.Active() && (g.Stale(n) || n.Expired || g.KeepsBroken(n) || g.Surplus > 0 || g.keepsTooMany())
}

// keepsTooMany reports whether the nodes that are kept leave the group above its target, or none to hold back as a spare.
func (g *Group) keepsTooMany() bool {
	return g.Count(func(n *Node) bool { return n.Active() && g.Keeps(n) }) > g.Target()-g.WantedSpares()
}

func (g *Group) lacksSpares() bool {
	return g.Count(func(n *Node) bool { return n.Spare }) < g.WantedSpares()
}

// forgetFindings is for a group at rest, which follows none.
func (d *Draft) forgetFindings() {
	d.Inspection = Inspection{}
	for _, n := range d.Select(func(n *Node) bool { return n.Findings != Findings{} }) {
		d.edit(n, func(n *Node) { n.Findings = Findings{} })
	}
}

// DescribeVolumes names the first of a node's local volumes, and counts the rest.
func DescribeVolumes(first *v1.LocalVolume, count int) string {
	text := fmt.Sprintf("local volume %s of claim %s", first.GetName(), first.GetClaim())
	if count > 1 {
		text += fmt.Sprintf(", and %d more", count-1)
	}
	return text
}

func describeFindings(e *v1.NodeInspected) string {
	var found []string
	if e.GetLocalVolume() != nil {
		found = append(found, "has the "+DescribeVolumes(e.GetLocalVolume(), int(e.GetLocalVolumeCount())))
	}
	if e.GetDoNotDisrupt() {
		found = append(found, "is annotated "+AnnotationDoNotDisrupt)
	}
	if e.GetHeld() {
		found = append(found, "has a pod that would hold its drain")
	}
	if e.GetZonalVolumes() {
		found = append(found, "has volumes that only its zone can reach")
	}
	if e.GetEmpty() {
		found = append(found, "has no pod to move")
	}
	return cmp.Or(strings.Join(found, "; "), "has nothing that would hold its drain")
}

// AnnotationDoNotDisrupt is Karpenter's, and is honoured on a pod and on a Node.
const AnnotationDoNotDisrupt = "karpenter.sh/do-not-disrupt"
