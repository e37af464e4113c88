package kubelet

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/kubelet/pkg/apis"
)

var (
	flagShape = regexp.MustCompile(`^--([a-z][a-z0-9-]*)(=[^\x00-\x1f]*)?$`)
	// reservedFlags would break the join, or move files that a reset has to find.
	reservedFlags = []string{
		"config", "kubeconfig", "bootstrap-kubeconfig", "hostname-override", "node-labels", "provider-id",
		"register-node", "register-with-taints", "max-pods", "root-dir",
	}
)

// CheckFlag returns what is wrong with one more argument for the kubelet, or nil.
func CheckFlag(flag string) error {
	switch match := flagShape.FindStringSubmatch(flag); {
	case match == nil:
		return fmt.Errorf("%.80q is not one flag; write each as --name=value, such as --cloud-provider=external", flag)
	case slices.Contains(reservedFlags, match[1]):
		return fmt.Errorf("--%s is Drover's own to set; remove it", match[1])
	default:
		return nil
	}
}

// MaySetLabel reports whether a kubelet may register with this label. It refuses to start with most keys under
// kubernetes.io and k8s.io, and the NodeRestriction admission plugin would refuse its Node.
func MaySetLabel(key string) bool {
	domain, _, hasDomain := strings.Cut(key, "/")
	reserved := hasDomain && (strings.HasSuffix("."+domain, ".kubernetes.io") || strings.HasSuffix("."+domain, ".k8s.io"))
	return !reserved || apis.IsKubeletLabel(key)
}
