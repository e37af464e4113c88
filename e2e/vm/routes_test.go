package vm_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/drover-project/drover/e2e/testbed"
)

// routePods does the work of a cloud's route controller: the gateway sends each Node's range of pods to that Node.
// The route of a Node that has gone stays until another Node gets its range.
func (c *cluster) routePods(t testing.TB) {
	t.Helper()
	route := func(object any) {
		node := object.(*corev1.Node)
		for _, address := range node.Status.Addresses {
			if address.Type != corev1.NodeInternalIP || node.Spec.PodCIDR == "" {
				continue
			}
			if _, err := tryTool(context.Background(), "ip", "route", "replace", node.Spec.PodCIDR, "via", address.Address); err != nil {
				t.Logf("The pods of %s can't be reached: %v", node.Name, err)
			}
		}
	}
	factory := informers.NewSharedInformerFactory(c.Client, 0)
	_, err := factory.Core().V1().Nodes().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: route, UpdateFunc: func(_, node any) { route(node) },
	})
	require.NoError(t, err)
	factory.Start(t.Context().Done())
	t.Cleanup(func() {
		factory.Shutdown()
		runTool(t, "ip", "route", "flush", "root", testbed.PodCIDR)
	})
}
