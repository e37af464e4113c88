package admission

import (
	"fmt"
	"strings"
)

// maxSkew is how many minor versions a kubelet may be behind its control plane.
const maxSkew = 3

func (p *Problems) skew(minor, controlPlane string) {
	var node, plane struct{ major, minor int }
	_, _ = fmt.Sscanf(minor, "%d.%d", &node.major, &node.minor)
	_, _ = fmt.Sscanf(controlPlane, "%d.%d", &plane.major, &plane.minor)
	oldest := fmt.Sprintf("%d.%d", plane.major, max(0, plane.minor-maxSkew))
	switch {
	case node.major > plane.major || node.major == plane.major && node.minor > plane.minor:
		p.Add("spec.version", "%s is newer than the control plane; use %s to %s, or upgrade the control plane first", minor, oldest, controlPlane)
	case node.major < plane.major || node.minor < plane.minor-maxSkew:
		p.Add("spec.version", "%s is more than three minor versions behind the control plane; use %s to %s", minor, oldest, controlPlane)
	}
}

// CanJoin reports whether a node of one MAJOR.MINOR may join a control plane of another.
func CanJoin(minor, controlPlane string) bool {
	var p Problems
	p.skew(minor, strings.TrimPrefix(controlPlane, "v"))
	return len(p) == 0
}
