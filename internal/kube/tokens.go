package kube

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// JoinGroup is the Kubernetes group of Drover's bootstrap tokens.
	JoinGroup = "system:bootstrappers:drover"
	// KubeadmJoinGroup is their second group. A kubeadm cluster has the roles for it already.
	KubeadmJoinGroup = "system:bootstrappers:kubeadm:default-node-token"
	// LabelJoinToken is on the Secret of each, with the name of its node.
	LabelJoinToken = "drover.dev/join-token-of"
)

// Tokens keeps a bootstrap token for each node that has yet to join. The Cluster that Connect returns implements it.
// The embedded cluster has no kubelets, and so no use for them.
type Tokens interface {
	// IssueToken returns the node's token, the same on each call, and has it expire at this time.
	IssueToken(ctx context.Context, node string, expires time.Time) (string, error)
	// RemoveToken deletes the node's token, if it has one.
	RemoveToken(ctx context.Context, node string) error
}

// tokenID follows from the node's name, so that a token is found again without a list.
func tokenID(node string) string {
	sum := sha256.Sum256([]byte(node))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:6])
}

func tokenSecretName(node string) string { return "bootstrap-token-" + tokenID(node) }

func (c *client) IssueToken(ctx context.Context, node string, expires time.Time) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	secrets, expiration := c.core.Secrets(metav1.NamespaceSystem), expires.UTC().Format(time.RFC3339)
	secret, err := secrets.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: tokenSecretName(node), Labels: map[string]string{LabelJoinToken: node}},
		Type:       corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{
			"token-id": tokenID(node), "token-secret": strings.ToLower(rand.Text()[:16]), "expiration": expiration,
			"usage-bootstrap-authentication": "true", "auth-extra-groups": JoinGroup + "," + KubeadmJoinGroup,
			"description": "Joins Drover's node " + node,
		},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		if secret, err = secrets.Get(ctx, tokenSecretName(node), metav1.GetOptions{}); err != nil {
			return "", err
		}
		if secret.Labels[LabelJoinToken] != node {
			return "", fmt.Errorf("another bootstrap token has the id %s; it has to go first, or the node be replaced", tokenID(node))
		}
		secret.StringData = map[string]string{"expiration": expiration}
		secret, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	if err != nil {
		return "", err
	}
	return tokenID(node) + "." + string(secret.Data["token-secret"]), nil
}

func (c *client) RemoveToken(ctx context.Context, node string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	secrets := c.core.Secrets(metav1.NamespaceSystem)
	secret, err := secrets.Get(ctx, tokenSecretName(node), metav1.GetOptions{})
	if err == nil && secret.Labels[LabelJoinToken] == node {
		err = secrets.Delete(ctx, secret.Name, deleteOnly(secret.UID, nil))
	}
	return IgnoreNotFound(err)
}
