package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-project/drover/internal/config/protofile"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// pool is a node group as its user handles it.
type pool struct {
	*world

	name, id string
}

// create declares a group. Spec is the inside of a YAML flow mapping, with 4 vCPUs a node unless it says otherwise.
func (w *world) create(name, spec string) *pool {
	w.Helper()
	p := &pool{world: w, name: name}
	p.apply(spec)
	return p
}

// ready creates a group and waits for it.
func (w *world) ready(name, spec string) *pool {
	w.Helper()
	p := w.create(name, spec)
	p.converge()
	return p
}

func (p *pool) apply(spec string) {
	p.Helper()
	response, err := p.api.Apply(p.Context(), &v1.ApplyRequest{NodeGroups: []*v1.NodeGroup{p.declared(spec)}})
	require.NoError(p, err)
	p.id = response.GetItems()[0].GetId()
}

func (p *pool) declared(spec string) *v1.NodeGroup {
	p.Helper()
	documents, err := protofile.Read[*v1.NodeGroup]("spec", strings.NewReader(fmt.Sprintf("{metadata: {name: %s}, spec: {%s}}", p.name, spec)))
	require.NoError(p, err)
	declared := documents[0].Message
	if declared.Spec.Template == nil {
		declared.Spec.Template = &v1.NodeTemplate{}
	}
	if declared.Spec.Template.Resources == nil {
		declared.Spec.Template.Resources = &v1.ResourcesSpec{Platform: "cpu-e2", Size: &v1.ResourcesSpec_Preset{Preset: "4vcpu-16gb"}}
	}
	return declared
}

func (p *pool) must(_ *v1.Operation, err error) {
	p.Helper()
	require.NoError(p, err)
}

func (p *pool) roll() { p.must(p.api.RestartRollout(p.Context(), &v1.RolloutRequest{Id: p.id})) }
func (p *pool) undo() { p.must(p.api.UndoRollout(p.Context(), &v1.UndoRolloutRequest{Id: p.id})) }

func (p *pool) delete(force bool) {
	p.must(p.api.Delete(p.Context(), &v1.DeleteNodeGroupRequest{Id: p.id, Force: force}))
}

// state is the whole last state of a deleted group too, of which the view has only the tombstone.
func (p *pool) state() *group.Group {
	entry := p.view.Get(p.id)
	if !entry.Group.Deleted {
		return entry.Group
	}
	var g *group.Group
	for _, commit := range p.commits(entry) {
		var err error
		g, err = group.Fold(g, commit)
		require.NoError(p, err)
	}
	return g
}

func (p *pool) status() *v1.NodeGroupStatus {
	p.Helper()
	resource, err := p.api.Get(p.Context(), &v1.GetNodeGroupRequest{Id: p.id})
	require.NoError(p, err)
	return resource.GetStatus()
}

// converge waits until the group is at rest, and checks that the log, the status store, the cluster and the provider agree.
func (p *pool) converge() {
	p.Helper()
	p.until(p.name+" comes to rest", func() bool { return !p.state().Reconciling })
	g := p.state()
	require.Nil(p, g.Halt)
	names := []string{}
	for _, n := range g.Nodes {
		names = append(names, n.Name)
	}
	require.Len(p, names, g.Target())
	require.ElementsMatch(p, names, p.machines())
	require.ElementsMatch(p, names, p.nodeNames())
	serving := len(names) - g.WantedSpares()
	records, err := p.world.status.Get(p.Context(), p.id)
	require.NoError(p, err)
	require.Equal(p, group.Counts{Target: len(names), Nodes: len(names), Ready: serving, Available: serving}, records[p.id].Counts)
}

func (p *pool) machines() []string {
	all, err := p.cloud.Machines()
	require.NoError(p, err)
	var names []string
	for _, machine := range all {
		if kube.NodePrefix(machine.GetName()) == group.NodePrefix(p.name, p.id) {
			names = append(names, machine.GetName())
		}
	}
	return names
}

func (p *pool) nodes() []*corev1.Node {
	return slices.DeleteFunc(p.cluster.Nodes(), func(node *corev1.Node) bool { return node.Labels[kube.LabelGroupID] != p.id })
}

func (p *pool) nodeNames() []string {
	var names []string
	for _, node := range p.nodes() {
		names = append(names, node.Name)
	}
	return names
}

type happening struct {
	*v1.Event

	at time.Time
}

func (p *pool) events(kind string) []happening {
	var found []happening
	for _, commit := range p.commits(p.view.Get(p.id)) {
		for _, event := range commit.GetEvents() {
			if group.TypeOf(event) == kind {
				found = append(found, happening{event, commit.GetTime().AsTime()})
			}
		}
	}
	return found
}

// await returns the first event of a type, once there is one.
func (p *pool) await(kind string) happening {
	p.Helper()
	var version uint64
	p.until(kind, func() bool {
		changed := p.state().Version != version
		version = p.state().Version
		return changed && len(p.events(kind)) > 0
	})
	return p.events(kind)[0]
}

// waitsFor returns what status says under a code, once it says something.
func (p *pool) waitsFor(code group.WaitCode) string {
	p.Helper()
	var message string
	p.until("status names "+string(code), func() bool {
		return slices.ContainsFunc(p.state().Waits(), func(wait *v1.Wait) bool {
			message = wait.GetMessage()
			return code.Is(wait)
		})
	})
	return message
}

func (w *world) kubectl(manifests string) {
	w.Helper()
	_, err := w.cluster.Apply(manifests)
	require.NoError(w, err)
	w.pass(podStartTime)
}

// evictAtOnce, among the fields of a pod, has it evicted without a successor.
const evictAtOnce = `annotations: {drover.dev/successor-first: "false"}`

// deploy runs replicas with the label app=name. PodSpec adds fields to each, which may be annotations too.
func (w *world) deploy(name string, replicas int, podSpec ...string) {
	w.Helper()
	w.kubectl(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {replicas: %d, %s}}`, name, replicas, podTemplate(name, podSpec)))
}

func (w *world) daemonSet(name string, podSpec ...string) {
	w.Helper()
	w.kubectl(fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: %s}, spec: {%s}}`, name, podTemplate(name, podSpec)))
}

func podTemplate(name string, fields []string) string {
	if !slices.ContainsFunc(fields, func(field string) bool { return strings.HasPrefix(field, "containers:") }) {
		fields = append(fields, "containers: [{name: main, image: app}]")
	}
	var metadata, spec []string
	for _, field := range fields {
		if strings.HasPrefix(field, "annotations:") {
			metadata = append(metadata, field)
		} else {
			spec = append(spec, field)
		}
	}
	return fmt.Sprintf(`selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[1]s}, %s}, spec: {%s}}`,
		name, strings.Join(metadata, ", "), strings.Join(spec, ", "))
}

func (w *world) budget(app string, maxUnavailable int) {
	w.Helper()
	w.kubectl(fmt.Sprintf(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s}, spec: {maxUnavailable: %d, selector: {matchLabels: {app: %[1]s}}}}`, app, maxUnavailable))
}

func (w *world) pods(app string) []*corev1.Pod {
	return slices.DeleteFunc(w.cluster.Pods(), func(pod *corev1.Pod) bool { return pod.Labels["app"] != app })
}

func (w *world) servingPods(app string) int {
	return len(slices.DeleteFunc(w.pods(app), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil || !pods.IsReady(pod) }))
}

func (w *world) node(name string) *corev1.Node {
	w.Helper()
	node, err := w.cluster.GetNode(w.Context(), name)
	require.NoError(w, err)
	return node
}

func (w *world) editNode(name string, edit func(*corev1.Node)) {
	w.Helper()
	require.NoError(w, w.cluster.UpdateNode(name, edit))
	w.pass(0)
}

func (w *world) editPod(pod *corev1.Pod, edit func(*corev1.Pod)) {
	w.Helper()
	require.NoError(w, w.cluster.UpdatePod(pod.Namespace, pod.Name, edit))
	w.pass(0)
}

func (w *world) setCondition(name string, kind corev1.NodeConditionType, status corev1.ConditionStatus) {
	w.Helper()
	w.editNode(name, func(node *corev1.Node) {
		node.Status.Conditions = slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind })
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: kind, Status: status, Reason: "Test", LastTransitionTime: metav1.Now()})
	})
}

// tieVolume binds a claim of the node's name to a volume that only that node reaches.
func (w *world) tieVolume(node string) { w.tieVolumeBy(node, corev1.LabelHostname, node) }

func (w *world) tieVolumeBy(node, label string, values ...string) {
	w.Helper()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: node}, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "disk-" + node}}
	w.cluster.PutClaim(claim)
	w.cluster.PutVolume(&corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef: &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: w.claims()[node]},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: label, Operator: corev1.NodeSelectorOpIn, Values: values}},
			}}}},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	})
}

func (w *world) freeze() {
	_, err := w.api.PauseAll(w.Context(), &v1.ClusterRolloutRequest{})
	require.NoError(w, err)
}

func (w *world) thaw() {
	_, err := w.api.ResumeAll(w.Context(), &v1.ClusterRolloutRequest{})
	require.NoError(w, err)
}

// limitDisruptions holds for the schedulers that start from now on.
func (w *world) limitDisruptions(nodes int) {
	w.settings().Rollout = &v1.RolloutThresholds{MaxDisruptedNodes: grouptest.Count(nodes)}
}

// claims returns the UIDs of the claims by their names.
func (w *world) claims() map[string]types.UID {
	found := map[string]types.UID{}
	require.NoError(w, w.cluster.EachClaim(w.Context(), func(claim *corev1.PersistentVolumeClaim) { found[claim.Name] = claim.UID }))
	return found
}
