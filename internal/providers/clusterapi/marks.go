package clusterapi

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/providers/tagkeys"
	"github.com/drover-project/drover/pkg/provider"
)

// What Drover writes on a Machine.
const (
	// keyNode is the name that Drover knows the Machine by. The annotation has all of it, and the label finds it.
	keyNode = "drover.dev/node"
	// annotationID holds provider.Machine.ProviderID. The UID won't do, since `clusterctl move` changes it.
	annotationID = "drover.dev/id"
	// annotationAdded lists the handsOff annotations that Drover added, so that a release leaves those of the user.
	annotationAdded = "drover.dev/added-annotations"
)

var tagKeys = tagkeys.Keys{Installation: "drover.dev/installation", Cluster: "drover.dev/cluster", Group: "drover.dev/group-id", Revision: "drover.dev/group-revision"}

// handsOff are the annotations that keep Cluster API from draining and remediating a Machine.
var handsOff = []string{
	"machine.cluster.x-k8s.io/exclude-node-draining",
	"machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach",
	"cluster.x-k8s.io/skip-remediation",
}

// nodeLabel fits a Node's name, which may have 253 characters, into a label's value.
func nodeLabel(name string) string {
	if len(content.IsLabelValue(name)) == 0 {
		return name
	}
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(name)))
}

// mark makes a Machine Drover's. It keeps an ID that the Machine has from an earlier time.
func mark(machine *object, name, id string, tags provider.Tags) {
	labels := tagKeys.Labels(tags)
	labels[keyNode] = nodeLabel(name)
	addLabels(machine, labels)
	annotate(machine, keyNode, name)
	if !hasAnnotation(machine, annotationID) {
		annotate(machine, annotationID, id)
	}
	added := addedAnnotations(machine)
	for _, key := range handsOff {
		if !hasAnnotation(machine, key) {
			annotate(machine, key, "true")
			added = append(added, key)
		}
	}
	annotate(machine, annotationAdded, strings.Join(added, " "))
}

// unmark hands a Machine back to Cluster API. Its name and ID stay, so that Get still finds it.
func unmark(machine *object) {
	removeMetadata(machine, "labels", tagKeys.All()...)
	removeMetadata(machine, "annotations", append(addedAnnotations(machine), annotationAdded)...)
}

func addedAnnotations(machine *object) []string {
	return strings.Fields(machine.GetAnnotations()[annotationAdded])
}

// setController makes the Cluster the controller of a Machine that has none, since a MachineSet adopts any such Machine
// that its selector matches.
func setController(machine, cluster *object) {
	if metav1.GetControllerOf(machine) == nil {
		others := slices.DeleteFunc(machine.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == cluster.GetUID() })
		machine.SetOwnerReferences(append(others, controlledBy(cluster)))
	}
}

// describe never sets Stopped. Cluster API can't tell that a machine doesn't run: one that has failed, or is being deleted,
// may still have pods, and Drover would skip their drain.
func describe(machine metav1.Object) provider.Machine {
	annotations := machine.GetAnnotations()
	return provider.Machine{Name: annotations[keyNode], ProviderID: annotations[annotationID], Tags: tagKeys.Tags(machine.GetLabels())}
}

// isOfGroup compares all tags but the revision.
func isOfGroup(machine *object, tags provider.Tags) bool {
	own := describe(machine).Tags
	own.Revision = tags.Revision
	return own == tags
}
