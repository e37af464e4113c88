package vm_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/kube"
)

// awaitReadyNode returns the Node once it is Ready.
func (c *cluster) awaitReadyNode(t testing.TB, name string) (node *corev1.Node) {
	t.Helper()
	await(t, "Node "+name+" to be Ready", func(ctx context.Context) (err error) {
		if node, err = c.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		if kube.ReadyCondition(node).Status != corev1.ConditionTrue {
			return errors.New("it is not")
		}
		return nil
	})
	return node
}

// startPod has busybox's shell run a script on a node, and returns the pod once it runs.
// The pod is in the namespace "default", has the label app=name, and has no owner.
func (c *cluster) startPod(t testing.TB, name, node, script string) *corev1.Pod {
	t.Helper()
	c.createPod(t, name, node, script)
	return c.awaitRunningPod(t, name)
}

func (c *cluster) createPod(t testing.TB, name, node, script string) {
	t.Helper()
	// Process 1 ignores SIGTERM unless it has a handler, and would hold up a drain or a reboot.
	script = "trap exit TERM; (" + script + ") & wait $!"
	_, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{
			NodeName:   node,
			Containers: []corev1.Container{{Name: "main", Image: busyboxImage, Command: []string{"sh", "-c", script}}},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
}

func (c *cluster) awaitRunningPod(t testing.TB, name string) (pod *corev1.Pod) {
	t.Helper()
	await(t, "pod "+name+" to run", func(ctx context.Context) (err error) {
		if pod, err = c.Client.CoreV1().Pods(metav1.NamespaceDefault).Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		if pod.Status.Phase != corev1.PodRunning {
			return fmt.Errorf("it is %s: %+v", pod.Status.Phase, pod.Status.ContainerStatuses)
		}
		return nil
	})
	return pod
}

// requireServiceWorks waits until a pod on the node has resolved a Service's name, and fetched a page from a pod behind
// that Service on the same node. The answer then crosses only the node's bridge, so this needs br_netfilter.
func (c *cluster) requireServiceWorks(t testing.TB, node string) {
	t.Helper()
	c.requireServiceWorksBetween(t, node, node)
}

// requireServiceWorksBetween is requireServiceWorks with each pod on a node of its own.
// It removes its pods, so that they hold up no later drain.
func (c *cluster) requireServiceWorksBetween(t testing.TB, clientNode, serverNode string) {
	t.Helper()
	web, client := randomName("web"), randomName("client")
	c.kubectl(t, "create", "service", "clusterip", web, "--tcp=80:8080")
	c.createPod(t, web, serverNode, "echo served by "+web+" >/tmp/index.html; exec httpd -f -p 8080 -h /tmp")
	// The short name resolves only if the kubelet knows both the cluster's name server and its domain.
	c.createPod(t, client, clientNode, "until wget -q -O - http://"+web+"; do sleep 2; done; exec sleep inf")
	c.awaitRunningPod(t, web)
	c.awaitRunningPod(t, client)

	pods := c.Client.CoreV1().Pods(metav1.NamespaceDefault)
	await(t, "pod "+client+" to reach Service "+web, func(ctx context.Context) error {
		log, err := pods.GetLogs(client, &corev1.PodLogOptions{TailLines: new(int64(3))}).DoRaw(ctx)
		if err == nil && !strings.Contains(string(log), "served by "+web) {
			return fmt.Errorf("it printed %q", log)
		}
		return err
	})
	c.kubectl(t, "delete", "pod/"+client, "pod/"+web, "service/"+web)
}
