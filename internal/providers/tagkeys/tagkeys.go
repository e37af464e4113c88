// Package tagkeys keeps a machine's tags among its provider's labels.
package tagkeys

import (
	"strconv"

	"github.com/drover-project/drover/pkg/provider"
)

// Keys has one provider's key for each tag. Machines keep them, so they must never change.
type Keys struct{ Installation, Cluster, Group, Revision string }

// All lists the keys.
func (k Keys) All() []string { return []string{k.Installation, k.Cluster, k.Group, k.Revision} }

// Labels returns a new map with the tags.
func (k Keys) Labels(tags provider.Tags) map[string]string {
	return map[string]string{
		k.Installation: tags.Installation, k.Cluster: tags.Cluster, k.Group: tags.GroupID, k.Revision: strconv.FormatInt(tags.Revision, 10),
	}
}

// Tags reads what Labels wrote. Labels without any of the keys give the zero value.
func (k Keys) Tags(labels map[string]string) provider.Tags {
	revision, _ := strconv.ParseInt(labels[k.Revision], 10, 64)
	return provider.Tags{Installation: labels[k.Installation], Cluster: labels[k.Cluster], GroupID: labels[k.Group], Revision: revision}
}
