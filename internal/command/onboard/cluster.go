package onboard

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/drover-project/drover/internal/kube"
)

const (
	rolePrefix     = "node-role.kubernetes.io/"
	requestTimeout = 30 * time.Second
)

// cluster is what the drafts are made from.
type cluster struct {
	version *utilversion.Version
	// nodes are all Nodes, by name.
	nodes []*corev1.Node
}

func connect(config *rest.Config) (coreclient.CoreV1Interface, error) {
	config = rest.CopyConfig(config)
	config.Timeout, config.UserAgent = requestTimeout, "drover-onboard"
	return coreclient.NewForConfig(config)
}

func readCluster(ctx context.Context, client coreclient.CoreV1Interface) (*cluster, error) {
	body, err := client.RESTClient().Get().AbsPath("/version").SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Raw()
	if err != nil {
		return nil, fmt.Errorf("ask the cluster for its version: %w; check the kubeconfig and its context", err)
	}
	c, info := &cluster{}, version.Info{}
	if err = json.Unmarshal(body, &info); err == nil {
		c.version, err = utilversion.ParseGeneric(info.GitVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("read the control plane's version: %w", err)
	}
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return client.Nodes().List(ctx, opts)
	})
	err = pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		c.nodes = append(c.nodes, item.(*corev1.Node))
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the Nodes: %w; check that the kubeconfig's user may", err)
	}
	slices.SortFunc(c.nodes, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return c, nil
}

// hasClusterInfo reports whether the cluster publishes its endpoint and authority, as kubeadm's do.
func hasClusterInfo(ctx context.Context, client coreclient.CoreV1Interface) (bool, error) {
	info, err := client.ConfigMaps(metav1.NamespacePublic).Get(ctx, "cluster-info", metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("read the ConfigMap kube-public/cluster-info: %w", err)
	}
	return info.Data["kubeconfig"] != "", nil
}

// workers returns the Nodes that a group could adopt.
func (c *cluster) workers() []*corev1.Node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(node *corev1.Node) bool { return whyLeftOut(node) != "" })
}

// whyLeftOut returns why no group may adopt this Node, or "".
func whyLeftOut(node *corev1.Node) string {
	switch os := node.Labels[corev1.LabelOSStable]; {
	case kube.InControlPlane(node):
		return "in the control plane"
	case metav1.HasLabel(node.ObjectMeta, kube.LabelGroupID):
		return "in a group already"
	case metav1.HasAnnotation(node.ObjectMeta, kube.AnnotationReleased):
		return "released by Drover"
	case node.DeletionTimestamp != nil:
		return "being deleted"
	case os != "" && os != "linux":
		return "not on Linux"
	default:
		return ""
	}
}

// kubeletVersion is nil for a Node that reports none.
func kubeletVersion(node *corev1.Node) *utilversion.Version {
	parsed, _ := utilversion.ParseGeneric(node.Status.NodeInfo.KubeletVersion)
	return parsed
}

func minorOf(v *utilversion.Version) string { return fmt.Sprintf("%d.%d", v.Major(), v.Minor()) }

func zoneOf(node *corev1.Node) string {
	return cmp.Or(node.Labels[corev1.LabelTopologyZone], node.Labels[corev1.LabelFailureDomainBetaZone])
}

// distinct returns the values that the Nodes have, in order.
func distinct[T cmp.Ordered](nodes []*corev1.Node, value func(*corev1.Node) T) []T {
	values := make([]T, len(nodes))
	for i, node := range nodes {
		values[i] = value(node)
	}
	slices.Sort(values)
	return slices.Compact(values)
}

func nameOf(node *corev1.Node) string { return node.Name }

// commonZone returns the zone that all the Nodes are in, or "" if they differ.
func commonZone(nodes []*corev1.Node) string {
	if zones := distinct(nodes, zoneOf); len(zones) == 1 {
		return zones[0]
	}
	return ""
}

// addressOf prefers the address at which the control plane reaches the Node.
func addressOf(node *corev1.Node) string {
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP, corev1.NodeInternalDNS, corev1.NodeExternalDNS, corev1.NodeHostName} {
		for _, address := range node.Status.Addresses {
			if address.Type == kind {
				return address.Address
			}
		}
	}
	return ""
}

// nodeAt returns the Node that has this address, which may include a port, or nil.
func nodeAt(nodes []*corev1.Node, address string) *corev1.Node {
	for _, node := range nodes {
		if isAt(node, address) {
			return node
		}
	}
	return nil
}

func isAt(node *corev1.Node, address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	return slices.ContainsFunc(node.Status.Addresses, func(own corev1.NodeAddress) bool { return strings.EqualFold(own.Address, host) })
}
