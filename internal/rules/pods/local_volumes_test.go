package pods_test

import (
	"fmt"
	"slices"
	"testing"

	storagevolume "k8s.io/component-helpers/storage/volume"
	"pgregory.net/rapid"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/rules/pods"
	"github.com/drover-project/drover/internal/testing/seeded"
)

func boundVolume(name string, terms ...corev1.NodeSelectorTerm) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef:     &corev1.ObjectReference{Namespace: "shop", Name: name},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	}
}

func labelIs(key string, values ...string) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}}}
}

func localTo(node *corev1.Node, nodes []*corev1.Node, claim *corev1.PersistentVolumeClaim, volumes ...*corev1.PersistentVolume) (names []string) {
	var trimmed []*corev1.PersistentVolume
	for _, volume := range volumes {
		trimmed = append(trimmed, pods.TrimVolume(volume))
	}
	finder := pods.NewLocalVolumes(trimmed, func() []*corev1.Node { return nodes }, func(string) *corev1.PersistentVolumeClaim { return claim })
	for _, volume := range finder.Of(node.Name, node, func() map[string]string { return map[string]string{"pool": "db"} }) {
		names = append(names, volume.GetName())
	}
	return names
}

func TestAVolumeIsLocalIfOneNodeAloneReachesItAndNeverIfThatHasATwin(t *testing.T) {
	keys, values := rapid.SampledFrom([]string{"rack", "disk", "example.com/host"}), rapid.SampledFrom([]string{"a", "b", "c"})
	requirements := rapid.Custom(func(t *rapid.T) corev1.NodeSelectorRequirement {
		if key := keys.Draw(t, "key"); rapid.IntRange(0, 3).Draw(t, "operator") == 0 {
			return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpExists}
		}
		return labelIs(keys.Draw(t, "key"), rapid.SliceOfN(values, 1, 2).Draw(t, "values")...).MatchExpressions[0]
	})
	terms := rapid.Map(rapid.SliceOfN(requirements, 1, 2), func(r []corev1.NodeSelectorRequirement) corev1.NodeSelectorTerm {
		return corev1.NodeSelectorTerm{MatchExpressions: r}
	})
	seeded.Check(t, 2000, func(t *rapid.T) {
		var nodes []*corev1.Node
		for i := range rapid.IntRange(1, 4).Draw(t, "nodes") {
			nodes = append(nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i), Labels: rapid.MapOf(keys, values).Draw(t, "labels")}})
		}
		var volumes []*corev1.PersistentVolume
		var reached, reachedAlone []string
		for i := range 3 {
			volume := boundVolume(fmt.Sprint("volume-", i), rapid.SliceOfN(terms, 1, 2).Draw(t, "terms")...)
			reaching := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return storagevolume.CheckNodeAffinity(volume, node.Labels) != nil })
			if volumes = append(volumes, volume); slices.Contains(reaching, nodes[0]) {
				if reached = append(reached, volume.Name); len(reaching) == 1 {
					reachedAlone = append(reachedAlone, volume.Name)
				}
			}
		}
		local := localTo(nodes[0], nodes, nil, volumes...)
		require.Subset(t, local, reachedAlone)
		require.Subset(t, reached, local)
		// Without its Node, the machine still keeps what no other reaches.
		var kept []string
		others := pods.NewLocalVolumes(volumes, func() []*corev1.Node { return nodes[1:] }, func(string) *corev1.PersistentVolumeClaim { return nil })
		for _, volume := range others.Keeping(nodes[0].Name, nil, nil) {
			kept = append(kept, volume.GetName())
		}
		require.Subset(t, kept, reachedAlone)
		twin := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "twin", Labels: nodes[0].Labels}}
		require.Empty(t, localTo(nodes[0], append(nodes, twin), nil, volumes...))
	})
}

func TestWhichVolumesOfAClustersOnlyNodeAreLocal(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "db-1", Labels: map[string]string{
		corev1.LabelHostname: "db-1", corev1.LabelTopologyZone: "north", "topology.ebs.csi.aws.com/zone": "north", "pool": "db",
	}}}
	byName := boundVolume("data", labelIs(corev1.LabelHostname, "db-1"))
	edited := func(volume *corev1.PersistentVolume, edit func(*corev1.PersistentVolume)) *corev1.PersistentVolume {
		volume = volume.DeepCopy()
		edit(volume)
		return volume
	}
	for name, c := range map[string]struct {
		volume *corev1.PersistentVolume
		claim  *corev1.PersistentVolumeClaim
		local  bool
	}{
		"by its host name":      {volume: byName, local: true},
		"by its zone":           {volume: boundVolume("data", labelIs(corev1.LabelTopologyZone, "north"))},
		"by a driver's zone":    {volume: boundVolume("data", labelIs("topology.ebs.csi.aws.com/zone", "north"))},
		"by its group's label":  {volume: boundVolume("data", labelIs("pool", "db"))},
		"released by its claim": {volume: edited(byName, func(v *corev1.PersistentVolume) { v.Status.Phase = corev1.VolumeReleased })},
		"on its disk, by any label": {
			volume: edited(boundVolume("data", labelIs("pool", "db")), func(v *corev1.PersistentVolume) { v.Spec.Local = &corev1.LocalVolumeSource{} }), local: true,
		},
		"ephemeral": {volume: byName, claim: &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Kind: "Pod", Controller: new(true)}}},
		}},
	} {
		assert.Equal(t, c.local, len(localTo(node, []*corev1.Node{node}, c.claim, c.volume)) > 0, name)
	}
}
