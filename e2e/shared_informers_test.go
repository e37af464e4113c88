package e2e_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/kube"
)

func TestASharedInformerOutlivesItsFirstHandlerAndEndsWithItsLast(t *testing.T) {
	plane := testbed.StartAuditedControlPlane(t)
	cluster, err := kube.Connect(kube.Options{Kubeconfig: plane.AuditedKubeconfig, ShareInformers: true})
	require.NoError(t, err)
	require.Implements(t, (*kube.Tokens)(nil), cluster)
	began := time.Now()
	addNode := func(name string) {
		_, err := plane.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	lists := func() (count int) {
		for _, request := range plane.Requests(t, began) {
			if request.Verb == "list" {
				count++
			}
		}
		return count
	}
	watch := func() (heardOf func(string) bool, leave func()) {
		var heard sync.Map
		ctx, leave := context.WithCancel(t.Context())
		_, err := cluster.WatchNodes(ctx, func(before, after *corev1.Node) { heard.Store(kube.NameOf(before, after), nil) })
		require.NoError(t, err)
		return func(name string) bool { _, found := heard.Load(name); return found }, leave
	}

	addNode("a")
	_, firstLeaves := watch()
	secondHeardOf, secondLeaves := watch()
	assert.True(t, secondHeardOf("a"), "a late handler hears of what exists before its watch returns")
	firstLeaves()
	addNode("b")
	awaitTrue(t, "the second handler to hear of a new Node", func() bool { return secondHeardOf("b") })
	assert.Equal(t, 1, lists())

	secondLeaves()
	// A handler leaves a moment after its context ends, so the next one may still find the old informer.
	awaitTrue(t, "a new informer", func() bool {
		heardOf, leave := watch()
		defer leave()
		return heardOf("b") && lists() > 1
	})
}
