package packing_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/rules/packing"
	podrules "github.com/drover-project/drover/internal/rules/pods"
)

func attaches(limit int32) func(*packing.Group) {
	return func(g *packing.Group) { g.AttachLimits = map[string]int32{"csi": limit} }
}

func csiNode(name string, limit *int32) *storagev1.CSINode {
	driver := storagev1.CSINodeDriver{Name: "csi", Allocatable: &storagev1.VolumeNodeResources{Count: limit}}
	return &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{driver}}}
}

func csiVolume(name, handle string) *volumeObject {
	v := volume(name, "")
	v.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "csi", VolumeHandle: handle}
	return v
}

func ownDisk(p *corev1.Pod) { mounts("disk-" + p.Name)(p) }

func ephemeralDisk(p *corev1.Pod) {
	p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: "tmp", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}})
}

func everyPod(s snapshot) pods {
	all := append(pods{}, s.Pending...)
	for _, n := range s.Nodes {
		all = append(all, n.Pods...)
	}
	return all
}

// withDisks makes the claims that the snapshot lacks. They are unbound, and of the driver csi.
func withDisks(s snapshot) snapshot {
	s.StorageClasses = append(s.StorageClasses, lateClass("disks", "csi"))
	made := map[string]bool{}
	for _, c := range s.Claims {
		made[c.Namespace+"/"+c.Name] = true
	}
	for _, p := range everyPod(s) {
		for _, v := range p.Spec.Volumes {
			c := claim(podrules.ClaimName(p, &v), "disks", "")
			c.Namespace, c.OwnerReferences = p.Namespace, []metav1.OwnerReference{{Controller: new(true), UID: p.UID}}
			if key := c.Namespace + "/" + c.Name; !made[key] {
				made[key], s.Claims = true, append(s.Claims, c)
			}
		}
	}
	return s
}

// growthCase has the first Problem or reason in why.
type growthCase struct {
	snapshot
	add adds
	why string
}

func checkGrowth(t *testing.T, complete func(snapshot) snapshot, cases map[string]growthCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := complete(c.snapshot)
			plan, why := packing.ScaleOut(s), ""
			if len(plan.Unplaced) > 0 {
				if why = plan.Unplaced[0].Problem; why == "" {
					why = plan.Unplaced[0].Reasons[0].Text
				}
			}
			assert.Equal(t, fmt.Sprint(c.add), fmt.Sprint(added(plan)))
			assert.Equal(t, c.why == "", why == "", why)
			assert.Contains(t, why, c.why)
			assert.Equal(t, describe(plan), describe(packing.ScaleOut(trimmed(s))), "trimmed")
		})
	}
}

func TestAttachLimits(t *testing.T) {
	two := groups{group("a", "cpu=4", "", attaches(2))}
	beside := func(limit *int32, pending *corev1.Pod, bound ...*corev1.Pod) snapshot {
		return snapshot{Groups: two, Nodes: nodes{node("a-1", "cpu=4", "", bound...)}, CSINodes: []*storagev1.CSINode{csiNode("a-1", limit)}, Pending: pods{pending}}
	}
	bound := func(handle string) snapshot {
		s := beside(new(int32(1)), pod("db", "", mounts("x")), pod("old", "", mounts("y")))
		s.Claims, s.Volumes = []*claimObject{claim("x", "", "x"), claim("y", "", "y")}, []*volumeObject{csiVolume("x", "1"), csiVolume("y", handle)}
		return s
	}
	inTree := snapshot{
		Groups: groups{group("a", "", "")}, Pending: replicas(2, "db", "", ownDisk), StorageClasses: []*storagev1.StorageClass{lateClass("gp2", "kubernetes.io/aws-ebs")},
		Claims: []*claimObject{claim("disk-db-0", "gp2", ""), claim("disk-db-1", "", "pv")}, Volumes: []*volumeObject{volume("pv", "")},
	}
	inTree.Groups[0].AttachLimits = map[string]int32{"ebs.csi.aws.com": 1}
	inTree.Volumes[0].Spec.AWSElasticBlockStore = &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: "vol-1"}
	checkGrowth(t, withDisks, map[string]growthCase{
		"a volume for each pod":      {snapshot: snapshot{Groups: two, Pending: replicas(1000, "db", "", ownDisk)}, add: adds{"a": 500}},
		"ephemeral volumes":          {snapshot: snapshot{Groups: two, Pending: replicas(5, "db", "", ephemeralDisk)}, add: adds{"a": 3}},
		"a shared claim counts once": {snapshot: snapshot{Groups: two, Pending: replicas(5, "db", "", mounts("x"), mounts("y"))}, add: adds{"a": 1}},
		"but on every node":          {snapshot: snapshot{Groups: two, Pending: replicas(3, "db", "", mounts("x"), ownDisk)}, add: adds{"a": 3}},
		"a group without a limit":    {snapshot: snapshot{Groups: groups{two[0], group("b", "", "", ranked(1))}, Pending: replicas(5, "db", "", ownDisk)}, add: adds{"b": 1}},
		"a full node":                {snapshot: beside(new(int32(1)), pod("db", "", ownDisk), pod("old", "", ownDisk)), add: adds{"a": 1}},
		"attached already":           {snapshot: beside(new(int32(1)), pod("db", "", mounts("x")), pod("old", "", mounts("x")))},
		"no count":                   {snapshot: beside(nil, pod("db", "", ownDisk), replicas(3, "old", "", ownDisk)...)},
		"bound volumes":              {snapshot: bound("2"), add: adds{"a": 1}},
		"two with one handle":        {snapshot: bound("1")},
		"an in-tree plugin":          {snapshot: inTree, add: adds{"a": 2}},
		"a starting node":            {snapshot: snapshot{Groups: two, Nodes: nodes{starting(node("a-1", "", ""))}, Pending: replicas(3, "db", "", ownDisk)}, add: adds{"a": 1}},
		"too many for any node": {
			snapshot: snapshot{Groups: two, Pending: replicas(1, "db", "", ownDisk, mounts("x"), mounts("y"))},
			why:      "a node can attach 2 volumes of csi, and the pod needs 3",
		},
	})
}
