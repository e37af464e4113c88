package machines_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/e2e/testbed"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// ask sends one request to a pod of webImage, on a connection of its own.
func ask(podIP string) error {
	response, err := (&http.Client{Timeout: 20 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + podIP + ":8080/")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && string(body) != "ok" {
		return fmt.Errorf("%s answered %s, %q", podIP, response.Status, body)
	}
	return err
}

// awaitAnswer waits until a pod in the default namespace answers.
func (s *site) awaitAnswer(t *testing.T, pod string) {
	t.Helper()
	testbed.Await(t, "pod "+pod+" to answer", func(ctx context.Context) error {
		found, err := s.plane.Client.CoreV1().Pods(metav1.NamespaceDefault).Get(ctx, pod, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if found.Status.PodIP == "" {
			return fmt.Errorf("it has no address: %v", found.Status)
		}
		return ask(found.Status.PodIP)
	})
}

func TestAHostRunsPodsOnceItIsJoinedAndAgainAfterARestart(t *testing.T) {
	t.Parallel()
	s, name := sharedSite(t), randomName("host")
	request := provider.Request{Name: name, Template: &v1.NodeTemplate{MaxPods: 10}, Join: s.join(t, name)}
	s.startHost(t, name, nodeImage)
	script, err := request.JoinScript("test://"+name, kubeletInContainer)
	require.NoError(t, err)

	s.shell(t, name, script)

	s.awaitReadyNode(t, name)
	_, err = s.plane.Client.CoreV1().Pods(metav1.NamespaceDefault).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{NodeName: name, Containers: []corev1.Container{{Name: "web", Image: webImage, ImagePullPolicy: corev1.PullNever}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	s.awaitAnswer(t, name)

	_, err = s.engine.ContainerRestart(t.Context(), name, client.ContainerRestartOptions{})
	require.NoError(t, err)
	s.awaitAnswer(t, name)
}
