package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// JoinReader reads what a cluster publishes for new nodes. The Cluster that Connect returns implements it.
type JoinReader interface {
	// ReadConfigMap returns a ConfigMap's data, live.
	ReadConfigMap(ctx context.Context, namespace, name string) (map[string]string, error)
	// ListServices returns a namespace's Services, live.
	ListServices(ctx context.Context, namespace string) ([]corev1.Service, error)
}

func (c *client) ReadConfigMap(ctx context.Context, namespace, name string) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := c.core.ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return found.Data, nil
}

func (c *client) ListServices(ctx context.Context, namespace string) ([]corev1.Service, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	list, err := c.core.Services(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}
