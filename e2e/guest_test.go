package e2e_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers/nebius/nebiustest"
)

// boot registers, for KWOK to play, the Node that a cloud-init document describes, if its token is one of the cluster's.
func (c *tenant) boot(document, providerID string) error {
	files, err := nebiustest.JoinFiles(document)
	var kubelet struct{ RegisterWithTaints []corev1.Taint }
	nodeLabels, badLabels := labels.ConvertSelectorToLabelsMap(files["labels"])
	bootstrap, badBootstrap := clientcmd.Load([]byte(files["bootstrap.json"]))
	if err := errors.Join(err, badLabels, badBootstrap, json.Unmarshal([]byte(files["kubelet.json"]), &kubelet)); err != nil {
		return err
	}
	ctx := context.WithoutCancel(c.t.Context())
	tokens, err := c.client.CoreV1().Secrets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: kube.LabelJoinToken + "=" + files["name"]})
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(tokens.Items, func(s corev1.Secret) bool {
		return fmt.Sprintf("%s.%s", s.Data["token-id"], s.Data["token-secret"]) == bootstrap.AuthInfos["join"].Token
	}) {
		return fmt.Errorf("the cluster doesn't know the token of %s", files["name"])
	}
	_, err = c.client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: files["name"], Labels: nodeLabels, Annotations: map[string]string{testbed.KWOKAnnotation: "fake"}},
		Spec:       corev1.NodeSpec{ProviderID: providerID, Taints: kubelet.RegisterWithTaints},
	}, metav1.CreateOptions{})
	return err
}
