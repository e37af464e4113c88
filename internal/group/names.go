package group

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// IDPrefix starts every group's id.
const IDPrefix = "mk8snodegroup-"

const (
	idLength = 20
	// With the two parts that follow, a node's name is a host name of at most 63 characters.
	longestNameInPrefix = 50
	idInPrefixLength    = 5
	nodeSuffixLength    = 6
)

var (
	lowerBase32   = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz")
	notInHostName = regexp.MustCompile(`[^a-z0-9]+`)
)

// ID returns the id of the group that has this name after it was deleted so many times.
// Two creates of one name thus meet on one subject of the log, where one loses.
func ID(installation, cluster, name string, deletions int) string {
	return IDPrefix + digest(idLength, "%q %q %q %d", installation, cluster, name, deletions)
}

// NodePrefix returns what the names of a group's nodes start with.
func NodePrefix(name, id string) string {
	readable := notInHostName.ReplaceAllString(strings.ToLower(name), "-")
	readable = strings.TrimSuffix(readable[:min(len(readable), longestNameInPrefix)], "-")
	return readable + "-" + strings.TrimPrefix(id, IDPrefix)[:idInPrefixLength]
}

// NewNodeName returns an unused name, which is also the key that the node's machine is created under. It depends on the
// time, so that a restored log doesn't reuse the names of nodes that were made after the backup.
func (g *Group) NewNodeName(now time.Time) string {
	for attempt := 0; ; attempt++ {
		suffix := digest(nodeSuffixLength, "%s %d %d %d %d", g.ID, g.Version, now.UnixNano(), len(g.Nodes), attempt)
		if name := g.NodePrefix + "-" + suffix; g.Node(name) == nil {
			return name
		}
	}
}

func digest(length int, format string, parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, format, parts...))
	return lowerBase32.EncodeToString(sum[:])[:length]
}
