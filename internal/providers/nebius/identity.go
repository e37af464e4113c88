package nebius

import computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"

// A release leaves these labels, so that a machine keeps its name and its provider ID.
const (
	// labelNode holds the name of an adopted instance's Node, and labelInstance its own id, since a copy of the instance may
	// have its labels.
	labelNode     = "drover-node"
	labelInstance = "drover-instance"
	// labelProviderID is byInstanceID on an instance whose kubelet was given printProviderID.
	labelProviderID = "drover-provider-id"
	byInstanceID    = "instance-id"
)

// printProviderID runs on an instance, whose id isn't known when its user data is written. The kubelet keeps what it
// prints for good, so it prints nothing but an instance's id.
const printProviderID = `id=$(curl -fsS -m 10 --noproxy '*' -H 'Metadata: true' ` + MetadataURL + `/v1/instance-data/id)
case $id in computeinstance-*) echo "nebius://$id" ;; esac`

// adoptedAs returns the name of an adopted instance's Node, or "" for any other instance.
func adoptedAs(instance *computev1.Instance) string {
	metadata := instance.GetMetadata()
	if metadata.GetLabels()[labelInstance] != metadata.GetId() {
		return ""
	}
	return metadata.GetLabels()[labelNode]
}

// identity returns what Drover calls an instance. The provider ID is the one that Nebius gives to its own Nodes, except
// for an instance that an earlier release made: a Node's provider ID can't change.
func (p *Provider) identity(instance *computev1.Instance) (name, providerID string) {
	metadata := instance.GetMetadata()
	switch name := adoptedAs(instance); {
	case name != "":
		return name, "nebius://" + metadata.GetId()
	case metadata.GetLabels()[labelProviderID] == byInstanceID:
		return metadata.GetName(), "nebius://" + metadata.GetId()
	default:
		return metadata.GetName(), "nebius://" + p.project + "/" + metadata.GetName()
	}
}
