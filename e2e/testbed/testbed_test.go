package testbed_test

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/e2e/testbed"
)

func TestAServerDiesWithItsTestBinary(t *testing.T) {
	const asVictim = "TESTBED_VICTIM"
	if os.Getenv(asVictim) != "" {
		_, err := os.Stdout.WriteString(testbed.StartNATS(t).URL + "\n")
		require.NoError(t, err)
		<-t.Context().Done()
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), asVictim+"=1", "TMPDIR="+t.TempDir())
	victim := testbed.Start(t, "the test binary", cmd)
	require.Eventually(t, func() bool { return strings.HasSuffix(victim.Output(), "\n") }, testbed.Patience, testbed.Tick)
	listens := func() bool {
		conn, err := net.Dial("tcp", strings.TrimPrefix(strings.TrimSpace(victim.Output()), "nats://"))
		return err == nil && conn.Close() == nil
	}
	require.True(t, listens())

	victim.Kill()

	require.Eventually(t, func() bool { return !listens() }, testbed.Patience, testbed.Tick)
}

func TestKWOKPlaysAKubelet(t *testing.T) {
	client := testbed.StartControlPlane(t).Client
	pods := client.CoreV1().Pods(metav1.NamespaceDefault)
	_, err := client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "node", Annotations: map[string]string{testbed.KWOKAnnotation: "fake"}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	var lease *coordinationv1.Lease
	testbed.Await(t, "the node's lease", func(ctx context.Context) (err error) {
		lease, err = client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, "node", metav1.GetOptions{})
		return err
	})
	assert.NotNil(t, lease.Spec.RenewTime)

	for name, annotations := range map[string]map[string]string{"slow": {testbed.SlowExitAnnotation: "true"}, "quick": nil} {
		_, err = pods.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "none"}}},
		}, metav1.CreateOptions{})
		require.NoError(t, err)
		testbed.Await(t, name+" to run", func(ctx context.Context) error {
			pod, err := pods.Get(ctx, name, metav1.GetOptions{})
			if err == nil && pod.Status.Phase != corev1.PodRunning {
				err = errors.New(pod.Status.String())
			}
			return err
		})
	}
	gone := func(name string) func() bool {
		return func() bool {
			_, err := pods.Get(t.Context(), name, metav1.GetOptions{})
			return apierrors.IsNotFound(err)
		}
	}

	require.NoError(t, pods.Delete(t.Context(), "slow", *metav1.NewDeleteOptions(3600)))
	require.NoError(t, pods.Delete(t.Context(), "quick", *metav1.NewDeleteOptions(3600)))
	require.Eventually(t, gone("quick"), testbed.Patience, testbed.Tick)
	require.False(t, gone("slow")())

	require.NoError(t, pods.Delete(t.Context(), "slow", *metav1.NewDeleteOptions(1)))
	require.Eventually(t, gone("slow"), testbed.Patience, testbed.Tick)
}
