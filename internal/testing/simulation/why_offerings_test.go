package simulation

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// explainedScenario also checks at its end that every node has a story, with and without the index, and that the log verifies.
func explainedScenario(t *testing.T, play func(w *world)) {
	scenario(t, func(w *world) {
		play(w)
		(&story{world: w}).requireExplained()
		for _, entry := range w.entries() {
			(&pool{world: w, name: entry.Group.Name, id: entry.ID}).requireVerified()
		}
	})
}

// oldestInZone returns the name of an active node.
func (p *pool) oldestInZone(zone string) string {
	p.Helper()
	for _, name := range p.oldestFirst() {
		if n := p.state().Node(name); n.Offering.Zone == zone && n.Active() {
			return name
		}
	}
	require.FailNow(p, "no node is in zone "+zone)
	return ""
}

// refuseMachinesWith has the provider run out of the machines whose Nodes would have this label.
func (w *world) refuseMachinesWith(label, value string) {
	w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
		if request.Labels[label] == value {
			return provider.Machine{}, provider.ErrNoCapacity
		}
		return w.cloud.Provider.Create(ctx, request)
	})
}

// mountZonalDisk gives a running pod a volume that only these zones reach.
func (w *world) mountZonalDisk(pod *corev1.Pod, zones ...string) {
	w.cluster.PutClaim(&corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: pod.Name},
	})
	w.cluster.PutVolume(&corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name},
		Spec: corev1.PersistentVolumeSpec{NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: zones}},
		}}}}},
	})
	w.editPod(pod, func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pod.Name}}}}
	})
}

// windowAfter is a daily maintenance window of an hour that first opens after this time.
func windowAfter(wait time.Duration) string {
	return fmt.Sprintf("window: {start_time: %q, duration: 1h}", time.Now().Add(wait).UTC().Format("15:04"))
}

func TestWhyNamesTheZoneOrTypeThatWasRemoved(t *testing.T) {
	explainedScenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2, zones: [a, b]")
		stays, goes := web.oldestInZone("a"), web.oldestInZone("b")
		web.tells(goes, "is in service", "Requested at revision 1 as cpu-e2/4vcpu-16gb in zone b, to bring the group to its target of 2")
		web.must(w.api.PauseRollout(w.Context(), &v1.RolloutRequest{Id: web.id}))
		web.apply("fixed_node_count: 2, zones: [a, c]")
		w.pass(time.Minute)
		web.apply("fixed_node_count: 2, zones: [a, b, c]")
		web.tells(goes, "is in service", "Marked outdated: it is in zone b, which revision 2 doesn't have", "No longer outdated: revision 3 makes nodes like it")

		web.apply("fixed_node_count: 2, zones: [a, c]")
		w.pass(time.Minute)
		web.apply("fixed_node_count: 2, zones: [a, c], template: {alternatives: [{preset: 8vcpu-32gb}]}")
		web.resume()
		web.converge()
		fresh := web.newest()
		web.tells(goes, "was deleted because it was outdated: a user changed spec.zones*"+fresh+" took over from it", fresh+" was requested to take over from it")
		web.tells(fresh, "is in service*It was made because a user changed spec.zones*It took over from "+goes, "in zone c, so that "+goes+" could go")
		web.tells(stays, "is in service, and waits for nothing. It was made because a user created the group")

		web.apply("fixed_node_count: 2, zones: [a, c], " + bigger)
		web.converge()
		web.tells(stays, "was deleted", "Marked outdated: it is a cpu-e2/4vcpu-16gb machine, and revision 5 has none of that type")
	})
}

func TestWhyTellsAFallbackFromBothEnds(t *testing.T) {
	explainedScenario(t, func(w *world) {
		w.refuseMachinesWith("drover.dev/preset", "4vcpu-16gb")
		web := w.ready("web", "fixed_node_count: 1, template: {alternatives: [{preset: 8vcpu-32gb}]}")
		refused, fresh := web.events("NodeRequested")[0].GetNode(), web.newest()

		web.tells(refused, "was deleted because the provider had refused cpu-e2/4vcpu-16gb (*), and the group had another zone or type to try.*"+fresh+" was requested in its place")
		web.tells(fresh, "is in service*because "+refused+" was retired (the provider had refused cpu-e2/4vcpu-16gb). It is not cpu-e2/4vcpu-16gb, because it is out of stock.",
			"as cpu-e2/8vcpu-32gb, in place of "+refused)
	})
}

func TestWhyTellsOfASuccessorThatIsTiedToVolumesAndThenOfNoUse(t *testing.T) {
	explainedScenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2, zones: [a, b]")
		w.deploy("db", 2, oneToANode)
		for _, pod := range w.pods("db") {
			w.mountZonalDisk(pod, web.state().Node(pod.Spec.NodeName).Offering.Zone)
		}
		web.roll()
		w.pass(time.Second)
		idle := web.newest()
		old := web.state().PredecessorOf(web.state().Node(idle))
		web.tells(idle, "has been starting*It is in zone "+old.Offering.Zone+" because the volumes of its predecessor's pods are there.")

		w.editNode(old.Name, func(node *corev1.Node) {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, group.AnnotationDoNotDisrupt, "true")
		})
		w.until("the successor is gone", func() bool { return web.state().Node(idle) == nil })
		web.tells(idle, "was deleted because it was meant to take over from "+old.Name+", which had to stay, and another node needed the surge.", "Retired (successor withdrawn)")
	})
}

func TestWhyTellsASwapWithItsSaving(t *testing.T) {
	explainedScenario(t, func(w *world) {
		w.deploy("shop", 1, asking("cpu: 1"))
		const sizes = "autoscaling: {min_node_count: 1, max_node_count: 5}, template: {resources: {platform: cpu-e2, preset: 16vcpu-64gb}"
		web := w.ready("web", sizes+"}")
		old := web.newest()
		web.apply(sizes + ", alternatives: [{preset: 4vcpu-16gb}]}")
		web.await("SwapStarted")
		fresh := web.newest()
		swap := "the autoscaler chose to swap " + old + " for cpu-e2/4vcpu-16gb, to pay less; it moves 1 pod, and saves 12 vCPUs and 48 GiB"
		web.tells(old, "is to be swapped, and waits for the end of a swap (*saves 12 vCPUs and 48 GiB).", "[Swap]", "chose to swap "+old)

		web.await("SwapEnded")
		web.converge()
		web.tells(old, "was deleted because "+swap+".", "Waited 40s for the end of a swap", "The autoscaler confirmed the swap", "Retired (swap)")
		web.tells(fresh, "is in service*It was made because "+swap+".", "as cpu-e2/4vcpu-16gb, for a swap")
	})
}

func TestWhyTellsASwapThatIsGivenUp(t *testing.T) {
	explainedScenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2, zone: a")
		w.refuseMachinesWith(corev1.LabelTopologyZone, "b")
		web.apply("fixed_node_count: 2, zones: [a, b]")
		old := web.await("SwapStarted").GetSwapStarted().GetNodes()[0]
		web.await("SwapEnded")
		web.converge()
		const failure = "the provider has refused cpu-e2/4vcpu-16gb in zone b"
		web.tells(web.events("NodeRequested")[2].GetNode(), "was deleted because the swap that it was made for was given up: "+failure)
		web.tells(old, "is in service, and waits for nothing", "chose to swap "+old+"*to balance the zones", "The swap was given up, because "+failure)

		w.cloud.onCreate(nil)
		w.until("the next swap", func() bool { return web.state().Swap != nil })
		fresh := web.newest()
		web.apply("fixed_node_count: 2, zone: a")
		web.converge()
		web.tells(fresh, "was deleted because the swap that it was made for was called off when a user changed spec.zone")
	})
}

func TestWhyTellsWhatAnExpiredNodeWaitsFor(t *testing.T) {
	explainedScenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2, maintenance: {max_node_age: 2h, "+windowAfter(3*time.Hour)+"}")
		old := web.oldestFirst()
		web.tells(old[0], "is in service*It reaches its share of maintenance.max_node_age at 2000-01-01 01:")
		w.skipTo(time.Now().Add(2 * time.Hour))
		const age = "reached its share of maintenance.max_node_age"
		web.tells(old[0], "is to be replaced, and waits for the maintenance window. It has "+age+" (2h).", "[MaintenanceWindow]", "Reached its share")

		web.must(w.api.PauseRollout(w.Context(), &v1.RolloutRequest{Id: web.id}))
		w.skipTo(web.state().WindowOpensAt.Add(time.Minute))
		web.tells(old[0], "is to be replaced, and waits for the end of the pause (a user paused")
		w.kill("scheduler")
		web.resume()
		w.freeze()
		w.start("scheduler")
		web.tells(old[0], "is to be replaced, and waits for the end of the freeze")
		w.thaw()
		web.tells(old[1], "is to be replaced, and waits for its turn")

		web.converge()
		web.tells(old[1], "was deleted because it had "+age+" (2h).*"+web.newest()+" took over from it", "Retired (maximum age)")
		web.tells(web.newest(), "is in service*It was made because "+old[1]+" "+age+".")
	})
}

func TestWhyTellsOfASchedulesRiseAndOfLimits(t *testing.T) {
	explainedScenario(t, func(w *world) {
		const bounds = "min_node_count: 1, max_node_count: 5, scale_in_delay: 24h"
		schedule := fmt.Sprintf("schedules: [{start_time: %q, duration: 10m, min_node_count: 3}]", time.Now().Add(5*time.Minute).UTC().Format("15:04"))
		web := w.ready("web", "autoscaling: {"+bounds+", "+schedule+"}")
		web.await("MinimumChanged")
		web.converge()
		web.tells(web.newest(), "is in service*because one of autoscaling.schedules holds the minimum at 3. "+
			"It was made because one of autoscaling.schedules raised the minimum to 3, and the target from 1 to 3.")

		web.apply("autoscaling: {" + bounds + ", limits: {vcpus: 8}}")
		gone := web.await("NodeDeleted").GetNode()
		web.tells(gone, "was deleted because the scheduler lowered the target from 3 to 2, to stay within autoscaling.limits.vcpus.")
	})
}
