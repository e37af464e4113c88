package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func (p *pool) traits() *v1.NodeTraits {
	current := p.state().Current()
	return current.CapacityOf(group.FirstOffering(current.Revision)).Traits
}

// useOnce has the group grow for a pod, and go back to zero.
func (p *pool) useOnce() {
	p.Helper()
	p.deploy("first", 1)
	p.awaitServing("first", 1)
	p.deploy("first", 0)
	p.awaitZero()
}

func (w *world) lastTold(app string) string {
	told := w.told(app)
	require.NotEmpty(w, told)
	return told[len(told)-1]
}

func TestWhatNodesHadInCommonOutlastsThemARestartAndANewRevision(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen)
		w.registerWith(func(node *corev1.Node) {
			node.Labels[corev1.LabelArchStable], node.Labels[corev1.LabelTopologyRegion], node.Labels["csi/node"] = "arm64", "north", node.Name
		})
		p.useOnce()
		assert.Equal(t, map[string]string{"kubernetes.io/arch": "arm64", "kubernetes.io/os": "linux", "topology.kubernetes.io/region": "north"}, p.traits().GetLabels())
		w.restart("autoscaler")
		p.roll()
		p.converge()

		w.deploy("x86", 1, "nodeSelector: {kubernetes.io/arch: amd64}")
		assert.Zero(t, p.state().Target())
		w.deploy("arm", 1, "nodeSelector: {kubernetes.io/arch: arm64, topology.kubernetes.io/region: north}")

		w.awaitServing("arm", 1)
		w.pass(time.Hour)
		assert.Equal(t, []int64{1, 0, 1}, p.targets())
		assert.Contains(t, w.lastTold("x86"), "a node lacks the label kubernetes.io/arch=amd64")
	})
}

func TestTheCatalogSaysWhatANodeIsUntilOneHasBeenSeen(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen)
		for _, platform := range w.settings().GetCatalog().GetPlatforms() {
			for _, preset := range platform.GetPresets() {
				preset.Architecture, preset.Labels = "arm64", map[string]string{"feature": "sve"}
			}
		}
		w.restart("autoscaler")

		w.deploy("x86", 1, "nodeSelector: {kubernetes.io/arch: amd64}")
		assert.Empty(t, p.targets())
		w.deploy("arm", 1, "nodeSelector: {kubernetes.io/arch: arm64, feature: sve}")
		assert.Equal(t, []int64{1}, p.targets())

		// The group's revision is older than that entry, so its machine is amd64 after all.
		w.pass(2 * time.Hour)
		assert.Equal(t, []int64{1}, p.targets())
		assert.Equal(t, 1, w.servingPods("x86"))
		assert.Equal(t, map[string]string{"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux"}, p.traits().GetLabels())
	})
}

func TestALabelThatDiffersFromNodeToNodeIsNotPromisedAndCanStillBeSpreadOver(t *testing.T) {
	scenario(t, func(w *world) {
		racks := 0
		w.registerWith(func(node *corev1.Node) { racks++; node.Labels["rack"] = fmt.Sprint("r", racks) })
		p := w.ready("web", "autoscaling: {min_node_count: 2, max_node_count: 10}")
		w.deploy("fill", 2, asking("cpu: 4"))
		w.pass(time.Hour)

		w.deploy("picky", 1, asking("cpu: 3"), "nodeSelector: {rack: r1}")
		assert.Empty(t, p.targets())
		w.deploy("spread", 1, asking("cpu: 3"),
			"topologySpreadConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: spread}}}]")

		w.awaitServing("spread", 1)
		assert.Equal(t, []int64{3}, p.targets())
	})
}

func TestOneNodeThatLacksALabelDoesntMakeAGroupForgetIt(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen)
		label := func(node *corev1.Node) { node.Labels["feature"] = "avx" }
		w.registerWith(label)
		p.useOnce()
		w.registerWith(func(*corev1.Node) {})
		p.useOnce()
		w.registerWith(label)

		w.deploy("web", 1, "nodeSelector: {feature: avx}")

		w.awaitServing("web", 1)
	})
}

func TestANodeCountsAsOnItsWayHoweverItsSetupShows(t *testing.T) {
	taint := corev1.Taint{Key: "driver-installing", Effect: corev1.TaintEffectNoSchedule}
	for name, mark := range map[string]func(*corev1.Node){
		"a taint":         func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, taint) },
		"a cordon":        func(node *corev1.Node) { node.Spec.Unschedulable = true },
		"a missing label": func(node *corev1.Node) { delete(node.Labels, "driver") },
		"another value":   func(node *corev1.Node) { node.Labels["driver"] = "installing" },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", upToTen)
				done := func(node *corev1.Node) {
					node.Labels["driver"], node.Spec.Unschedulable = "ready", false
					kube.RemoveTaints(node, taint)
				}
				w.registerWith(done)
				p.useOnce()
				w.registerWith(func(node *corev1.Node) { done(node); mark(node) })

				w.deploy("web", 1, "nodeSelector: {driver: ready}")
				w.pass(6 * time.Minute)
				w.restart("autoscaler")
				w.pass(6 * time.Minute)
				w.editNode(p.nodeNames()[0], done)

				w.awaitServing("web", 1)
				assert.Equal(t, []int64{1, 0, 1}, p.targets())
				assert.Empty(t, p.events("ScaleOutBackedOff"))
			})
		})
	}
}

var agentTaint = corev1.Taint{Key: "agent", Effect: corev1.TaintEffectNoSchedule}

func addAgentTaint(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, agentTaint) }

func TestATaintOfNodesThatHaveServedIsLearntUntilADaemonSetChanges(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen)
		w.registerWith(addAgentTaint)
		w.deploy("tolerant", 1, "tolerations: [{key: agent}]")
		w.pass(time.Hour)
		w.deploy("tolerant", 0, "tolerations: [{key: agent}]")
		w.pass(48 * time.Hour)

		w.deploy("web", 1)

		assert.Equal(t, []int64{1, 0}, p.targets())
		assert.Contains(t, w.lastTold("web"), "taint agent is not tolerated")

		w.registerWith(func(*corev1.Node) {})
		w.daemonSet("agent", "tolerations: [{key: agent}]")

		w.awaitServing("web", 1)
		assert.Empty(t, p.traits().GetTaints())
	})
}

func TestWhatANodeThatNeverFinishedItsSetupShowsIsBelievedOnlyForAWhile(t *testing.T) {
	for name, stick := range map[string]func(*corev1.Node){
		"a taint":       addAgentTaint,
		"another value": func(node *corev1.Node) { node.Labels["driver"] = "installing" },
		"no GPU":        func(node *corev1.Node) { delete(node.Status.Allocatable, group.GPUResource) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("gpu", upToTen+", template: {"+oneGPU+"}")
				good := func(node *corev1.Node) { node.Labels["driver"] = "ready" }
				w.registerWith(good)
				p.useOnce()
				w.registerWith(func(node *corev1.Node) { good(node); stick(node) })
				w.deploy("first", 1, askingForAGPU, "nodeSelector: {driver: ready}")
				w.pass(25 * time.Minute)
				w.registerWith(good)

				w.deploy("second", 1, askingForAGPU, "nodeSelector: {driver: ready}")
				assert.Equal(t, []int64{1, 0, 1, 0}, p.targets())

				w.pass(time.Hour)
				assert.Equal(t, []int{1, 1}, []int{w.servingPods("first"), w.servingPods("second")})
				assert.Nil(t, p.traits().GetUnfinished())
			})
		})
	}
}

func TestANewDevicePluginEarnsAGroupWithoutGPUsAnotherTry(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("gpu", upToTen+", template: {"+oneGPU+"}")
		w.registerWith(func(node *corev1.Node) { delete(node.Status.Allocatable, group.GPUResource) })
		w.deploy("plain", 1)
		w.pass(time.Hour)
		w.deploy("plain", 0)
		w.pass(time.Hour)
		w.deploy("train", 1, askingForAGPU)
		require.Equal(t, []int64{1, 0}, p.targets())

		w.registerWith(func(*corev1.Node) {})
		w.daemonSet("device-plugin")

		w.awaitServing("train", 1)
	})
}

func TestACordonOrTaintOnANodeThatHasServedIsNeitherWaitedForNorLearnt(t *testing.T) {
	for name, closeNode := range map[string]func(*corev1.Node){
		"cordon": func(node *corev1.Node) { node.Spec.Unschedulable = true },
		"taint": func(node *corev1.Node) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "mine", Effect: corev1.TaintEffectNoSchedule})
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", "autoscaling: {max_node_count: 10, mode: ONLY_SCALE_OUT}")
				w.deploy("first", 1)
				w.awaitServing("first", 1)
				w.pass(3 * time.Minute)
				w.editNode(p.nodeNames()[0], closeNode)

				w.deploy("web", 1)

				assert.Equal(t, []int64{1, 2}, p.targets())
				w.pass(time.Hour)
				assert.Empty(t, p.traits().GetTaints())
			})
		})
	}
}

func TestAStaticPodsRequestsAreKeptFreeOnNewNodes(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", startingAt(1, ""))
		node := p.nodeNames()[0]
		w.kubectl(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: proxy-%s, annotations: {kubernetes.io/config.mirror: x}}, spec: {nodeName: %[1]s, %s}}", node, asking("cpu: 1")))
		w.until("the group is at zero", func() bool { return len(p.state().Nodes) == 0 })
		w.restart("autoscaler")

		w.deploy("wide", 1, asking("cpu: 3500m"))

		assert.Equal(t, []int64{0}, p.targets())
		assert.Contains(t, w.lastTold("wide"), "a node offers 3 cpu after DaemonSets")
	})
}

func TestAttachLimitsAndSlicesAreLearntWithoutWhatDiffersFromNodeToNode(t *testing.T) {
	scenario(t, func(w *world) {
		l := w.withLens()
		p := w.ready("gpu", startingAt(2, ""))
		for i, name := range p.nodeNames() {
			limit := &storagev1.VolumeNodeResources{Count: new(int32(20 + i))}
			l.change(l.csiNodes.store.Add, &storagev1.CSINode{
				ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: "disk", Allocatable: limit}}},
			})
			l.change(l.slices.store.Add, &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: resourcev1.ResourceSliceSpec{
				Driver: "gpu", NodeName: &name, Pool: resourcev1.ResourcePool{Name: name, ResourceSliceCount: 1},
				Devices: []resourcev1.Device{{Name: "gpu-" + name, Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
					"model": {StringValue: new("h100")}, "serial": {StringValue: &name},
				}}},
			}})
		}
		w.pass(time.Minute)
		learnt := p.traits()

		w.until("the group is at zero", func() bool { return len(p.state().Nodes) == 0 })

		assert.Equal(t, map[string]int32{"disk": 20}, learnt.GetAttachLimits())
		require.Len(t, learnt.GetResourceSlices(), 1)
		assert.Contains(t, learnt.GetResourceSlices()[0], "h100")
		assert.NotContains(t, learnt.GetResourceSlices()[0], p.state().NodePrefix)
		assert.Len(t, p.traits().GetAttachLimits(), 1)
		assert.True(t, slices.ContainsFunc(p.traits().GetResourceSlices(), func(text string) bool { return strings.Contains(text, "h100") }))
	})
}
