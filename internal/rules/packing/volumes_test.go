package packing_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type (
	claimObject  = corev1.PersistentVolumeClaim
	volumeObject = corev1.PersistentVolume
)

func claim(name, class, volume string) *claimObject {
	return &claimObject{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class, VolumeName: volume, Resources: corev1.VolumeResourceRequirements{Requests: list("storage=10Gi")},
		},
	}
}

func volume(name, labels string, terms ...corev1.NodeSelectorTerm) *volumeObject {
	v := &volumeObject{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: pairs(labels)}}
	if len(terms) > 0 {
		v.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}}
	}
	return v
}

func lateClass(name, provisioner string, zones ...string) *storagev1.StorageClass {
	class := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
	if len(zones) > 0 {
		class.AllowedTopologies = []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: zone, Values: zones}}}}
	}
	return class
}

func TestVolumes(t *testing.T) {
	const outside = "a node is outside the zone or topology of the pod's volume"
	const noneFree = "its claim data matches no free volume, and storage class static makes none"
	using := func(c *claimObject, volumes ...*volumeObject) snapshot {
		return snapshot{
			Pending: pods{pod("db", "cpu=1", mounts("data"))}, Groups: zonal(), Claims: []*claimObject{c}, Volumes: volumes,
			StorageClasses: []*storagev1.StorageClass{
				lateClass("anywhere", "csi"), lateClass("b-only", "csi", "b"), lateClass("static", "kubernetes.io/no-provisioner"),
				{ObjectMeta: metav1.ObjectMeta{Name: "immediate"}, VolumeBindingMode: new(storagev1.VolumeBindingImmediate)},
			},
		}
	}
	edited := func(s snapshot, edit func(*snapshot)) snapshot { edit(&s); return s }
	bound := func(labels string, terms ...corev1.NodeSelectorTerm) snapshot {
		return using(claim("data", "", "pv"), volume("pv", labels, terms...))
	}
	zoneB := nodeTerm(zone, corev1.NodeSelectorOpIn, "b")
	free := func(size string) *volumeObject {
		v := volume("pv", "", zoneB)
		v.Spec.StorageClassName, v.Spec.Capacity, v.Status.Phase = "static", list("storage="+size), corev1.VolumeAvailable
		return v
	}
	scratch := func(owner string) snapshot {
		s := using(claim("db-scratch", "b-only", ""))
		s.Pending[0].UID = "db"
		s.Pending[0].Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}}}
		s.Claims[0].OwnerReferences = []metav1.OwnerReference{{UID: "db", Controller: new(owner == "db")}}
		return s
	}
	inA, inB := adds{"a": 1}, adds{"b": 1}
	runOut(t, map[string]outCase{
		"a volume without a place": {Snapshot: bound(""), add: inA},
		"its node affinity":        {Snapshot: bound("", zoneB), add: inB, passed: outside},
		"its zone label":           {Snapshot: bound("zone=b"), add: inB, passed: outside},
		"several zones":            {Snapshot: bound("zone=c__b"), add: inB},
		"the old zone label":       {Snapshot: bound(corev1.LabelFailureDomainBetaZone + "=b"), add: inB},
		"a node without a zone":    {Snapshot: edited(bound("zone=b"), func(s *snapshot) { s.Groups = nil }), add: inA},
		"a local volume":           {Snapshot: bound("", nodeTerm(host, corev1.NodeSelectorOpIn, "a-1")), left: 1, why: outside},
		"made on first use":        {Snapshot: using(claim("data", "anywhere", "")), add: inA},
		"allowed topologies": {
			Snapshot: using(claim("data", "b-only", "")), add: inB, passed: "a node is outside the allowed topologies of storage class b-only",
		},
		"being made for a node": {
			Snapshot: edited(using(claim("data", "anywhere", "")), func(s *snapshot) { s.Claims[0].Annotations = pairs("volume.kubernetes.io/selected-node=a-1") }),
			left:     1, why: "the pod's volume is being made for node a-1",
		},
		"a free volume": {Snapshot: using(claim("data", "static", ""), free("10Gi")), add: inB},
		"one that is anywhere": {
			Snapshot: edited(using(claim("data", "static", ""), free("10Gi")), func(s *snapshot) { s.Volumes[0].Spec.NodeAffinity = nil }), add: inA,
		},
		"one kept for another claim": {
			Snapshot: edited(using(claim("data", "static", ""), free("10Gi")), func(s *snapshot) { s.Volumes[0].Spec.ClaimRef = &corev1.ObjectReference{Name: "other"} }),
			left:     1, why: noneFree,
		},
		"one that the claim doesn't select": {
			Snapshot: edited(using(claim("data", "static", ""), free("10Gi")), func(s *snapshot) { s.Claims[0].Spec.Selector = selector("disk=ssd") }),
			left:     1, why: noneFree,
		},
		"one too small": {
			Snapshot: using(claim("data", "static", ""), free("1Gi")), left: 1, why: noneFree,
		},
		"an ephemeral volume": {Snapshot: scratch("db"), add: inB},
		"somebody else's":     {Snapshot: scratch("other"), left: 1, why: "its claim db-scratch belongs to another pod"},
		"an immediate claim":  {Snapshot: using(claim("data", "immediate", "")), left: 1, why: "its claim data is not bound"},
		"an unknown class":    {Snapshot: using(claim("data", "typo", "")), left: 1, why: "its claim data is not bound"},
		"a missing claim":     {Snapshot: using(claim("other", "anywhere", "")), left: 1, why: "its claim data doesn't exist"},
		"a missing volume":    {Snapshot: using(claim("data", "", "pv")), left: 1, why: "its claim data is bound to volume pv, which doesn't exist"},
		"a claim being deleted": {
			Snapshot: edited(bound(""), func(s *snapshot) { s.Claims[0].DeletionTimestamp = &metav1.Time{} }), left: 1, why: "its claim data is being deleted",
		},
		"a claim for one pod, in use": {
			Snapshot: edited(bound(""), func(s *snapshot) {
				s.Claims[0].Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
				s.Nodes = nodes{full("a-1", pod("old", "", mounts("data")))}
			}),
			left: 1, why: "its claim data is ReadWriteOncePod, and another pod uses it",
		},
	})
}
