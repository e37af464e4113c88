package kube

import (
	"context"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
)

// Permission is one verb on one resource, such as "pods/eviction" or "poddisruptionbudgets.policy". The API group comes
// last. An empty Namespace or Name means all.
type Permission struct{ Verb, Resource, Namespace, Name string }

func (p Permission) String() string {
	return strings.TrimSuffix(strings.TrimSpace(p.Verb+" "+p.Resource+" "+p.Name)+" in "+p.Namespace, " in ")
}

// Reviewer asks a real cluster what it would allow.
type Reviewer struct {
	client authorizationclient.AuthorizationV1Interface
}

// NewReviewer makes no request.
func NewReviewer(opts Options) (Reviewer, error) {
	config, err := loadConfig(opts)
	if err != nil {
		return Reviewer{}, err
	}
	config.QPS = defaultRequestsPerSecond
	config.Burst = 2 * defaultRequestsPerSecond
	client, err := authorizationclient.NewForConfig(config)
	return Reviewer{client}, err
}

// Allows reports whether a member of all these Kubernetes groups has a permission or, for none, whether the caller has.
func (r Reviewer) Allows(ctx context.Context, groups []string, p Permission) (bool, error) {
	attributes := &authorizationv1.ResourceAttributes{Verb: p.Verb, Namespace: p.Namespace, Name: p.Name}
	attributes.Resource, attributes.Group, _ = strings.Cut(p.Resource, ".")
	attributes.Resource, attributes.Subresource, _ = strings.Cut(attributes.Resource, "/")
	if len(groups) == 0 {
		review, err := r.client.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: attributes},
		}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	}
	review, err := r.client.SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{ResourceAttributes: attributes, Groups: groups},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}
