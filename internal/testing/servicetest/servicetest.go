// Package servicetest runs one service alone, in virtual time. The test plays the user and all other services.
package servicetest

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/config"
	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/engine/view"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/kube/memory"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// PodStopTime is how long an evicted pod takes to go.
const PodStopTime = 10 * time.Second

// Fixture is one group, the embedded cluster, and the service under test.
type Fixture struct {
	*testing.T
	Cluster *memory.Cluster

	log  *eventlog.Memory
	view *view.View
	read uint64
}

// Run calls test with a running service and a new group of this spec.
func Run(t *testing.T, newService func(kube.Cluster, *configv1.Cluster) loop.Service, spec *v1.NodeGroupSpec, test func(*Fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		cluster, err := memory.New(t.Context(), memory.Options{PodStopTime: PodStopTime})
		require.NoError(t, err)
		f := &Fixture{T: t, Cluster: cluster, log: &eventlog.Memory{}}
		f.view = view.New(f.log)
		settings := &configv1.Config{Clusters: []*configv1.Cluster{{Name: "dev"}}}
		config.FillDefaults(settings)
		service := newService(cluster, settings.GetClusters()[0])
		service.Name = "tested"

		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		running.Go(func() { _ = f.view.Follow(t.Context()) })
		f.write(&view.Entry{Cluster: "dev", ID: "web"}, grouptest.Created(spec))
		running.Go(func() { _ = loop.Run(t.Context(), f.view, "dev", service, func() {}) })
		f.Pass(0)
		test(f)
	})
}

func (f *Fixture) write(entry *view.Entry, events ...*v1.Event) {
	require.NoError(f, f.view.Write(f.Context(), entry, entry.NextCommit("test", time.Now(), events)))
}

// Group returns the group's present state.
func (f *Fixture) Group() *group.Group { return f.view.Get("web").Group }

// Pass lets virtual time go by, and returns once the service has done all that was due.
func (f *Fixture) Pass(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

// Record commits events about a node as another service would, and lets the service react.
func (f *Fixture) Record(node string, payloads ...proto.Message) {
	var events []*v1.Event
	for _, payload := range payloads {
		events = append(events, group.NewEvent(node, payload))
	}
	f.write(f.view.Get("web"), events...)
	f.Pass(0)
}

// AddMachine records a new node with its machine, and returns its name.
func (f *Fixture) AddMachine() string {
	name := f.Group().NewNodeName(time.Now())
	f.Record(name, &v1.NodeRequested{Revision: 1}, &v1.MachineCreated{ProviderId: "test://" + name})
	return name
}

// Register plays a machine's kubelet, and creates its Node.
func (f *Fixture) Register(name string) {
	size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourcePods: resource.MustParse("110")}
	require.NoError(f, f.Cluster.CreateNode(f.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.NodeSpec{ProviderID: "test://" + name},
		Status: corev1.NodeStatus{Allocatable: size, Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()},
		}},
	}))
	f.Pass(0)
}

// Apply applies manifests to the cluster.
func (f *Fixture) Apply(manifests string) {
	_, err := f.Cluster.Apply(manifests)
	require.NoError(f, err)
	f.Pass(0)
}

// Recorded returns the types of the events that the service has recorded since the last call.
func (f *Fixture) Recorded() (types []string) {
	for f.read < f.view.Position() {
		commit, sequence, err := f.log.Next(f.Context(), "dev", "web", f.read)
		require.NoError(f, err)
		if f.read = sequence; commit.GetService() != "" {
			for _, event := range commit.GetEvents() {
				types = append(types, group.TypeOf(event))
			}
		}
	}
	return types
}
