package pods

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// attachPrefix makes a resource of each CSI driver's attach limit. No real resource has a space in its name.
const attachPrefix = "volumes of "

// The CSI drivers that have taken over from in-tree plugins.
const (
	ebsDriver    = "ebs.csi.aws.com"
	gceDriver    = "pd.csi.storage.gke.io"
	azureDriver  = "disk.csi.azure.com"
	cinderDriver = "cinder.csi.openstack.org"
)

var migratedProvisioners = map[string]string{
	"kubernetes.io/aws-ebs": ebsDriver, "kubernetes.io/gce-pd": gceDriver, "kubernetes.io/azure-disk": azureDriver, "kubernetes.io/cinder": cinderDriver,
}

// csiSource returns the driver and handle of a volume, or nil if no CSI driver attaches it.
func csiSource(volume *corev1.PersistentVolume) *corev1.CSIPersistentVolumeSource {
	var driver, handle string
	switch s := &volume.Spec; {
	case s.CSI != nil:
		driver, handle = s.CSI.Driver, s.CSI.VolumeHandle
	case s.AWSElasticBlockStore != nil:
		driver, handle = ebsDriver, s.AWSElasticBlockStore.VolumeID
	case s.GCEPersistentDisk != nil:
		driver, handle = gceDriver, s.GCEPersistentDisk.PDName
	case s.AzureDisk != nil:
		driver, handle = azureDriver, s.AzureDisk.DataDiskURI
	case s.Cinder != nil:
		driver, handle = cinderDriver, s.Cinder.VolumeID
	default:
		return nil
	}
	return &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: handle}
}

// attachment is a volume as a node counts it. One that is yet to be made goes by its claim.
type attachment struct {
	driver, handle string
	claim          types.NamespacedName
}

// sharedVolume is one that several pods use, and that a node counts once. Any other is a plain request, so that the pods
// of a StatefulSet keep one shape.
type sharedVolume struct{ id, resource int }

// attachIndex knows the attach limits. It is built when the first pod with a claim is met.
type attachIndex struct {
	ofNode map[string]map[string]int32
	// resources has the name of each driver that is limited somewhere.
	resources map[string]corev1.ResourceName
	// users counts each volume's pods. It is nil until a pod to be placed has a volume of such a driver.
	users  map[attachment]int
	shared map[attachment]sharedVolume
	found  []attachment
}

func newAttachIndex(s *Storage) *attachIndex {
	x := &attachIndex{ofNode: map[string]map[string]int32{}, resources: map[string]corev1.ResourceName{}, shared: map[attachment]sharedVolume{}}
	drivers := slices.Clone(s.LimitedDrivers)
	for _, node := range s.CSINodes {
		limits := map[string]int32{}
		for _, d := range node.Spec.Drivers {
			if d.Allocatable != nil && d.Allocatable.Count != nil {
				limits[d.Name], drivers = *d.Allocatable.Count, append(drivers, d.Name)
			}
		}
		x.ofNode[node.Name] = limits
	}
	for _, driver := range drivers {
		if x.resources[driver] == "" {
			x.resources[driver] = corev1.ResourceName(attachPrefix + driver)
		}
	}
	return x
}

func (x *claimIndex) attachmentOf(name types.NamespacedName) attachment {
	claim := x.claims[name]
	if claim == nil {
		return attachment{}
	}
	if volume := x.volumes[claim.Spec.VolumeName]; volume != nil {
		if source := csiSource(volume); source != nil {
			return attachment{driver: source.Driver, handle: cmp.Or(source.VolumeHandle, volume.Name)}
		}
	} else if class := x.classes[storageClassOf(claim)]; class != nil {
		return attachment{driver: cmp.Or(migratedProvisioners[class.Provisioner], class.Provisioner), claim: name}
	}
	return attachment{}
}

// attachmentsOf lists the pod's distinct volumes of limited drivers. The result is valid until the next call.
func (m *Model) attachmentsOf(pod *corev1.Pod) []attachment {
	x := m.attach
	x.found = x.found[:0]
	for i := range pod.Spec.Volumes {
		a := m.claims.attachmentOf(types.NamespacedName{Namespace: pod.Namespace, Name: ClaimName(pod, &pod.Spec.Volumes[i])})
		if x.resources[a.driver] != "" && !slices.Contains(x.found, a) {
			x.found = append(x.found, a)
		}
	}
	return x.found
}

// learnDrivers makes resources of the limited drivers that the pod uses.
func (m *Model) learnDrivers(pod *corev1.Pod) {
	x := m.attach
	if x == nil || len(x.resources) == 0 || len(m.attachmentsOf(pod)) == 0 {
		return
	}
	for _, a := range x.found {
		if !slices.Contains(m.Resources, x.resources[a.driver]) {
			m.Resources = append(m.Resources, x.resources[a.driver])
		}
	}
	if x.users != nil {
		return
	}
	x.users = map[attachment]int{}
	for other := range allPods(m.options.Storage.BoundPods, m.options.Storage.Pending) {
		for _, a := range m.attachmentsOf(other) {
			x.users[a]++
		}
	}
}

// requestVolumes adds the volumes that only this pod uses to m.requests, and returns the others.
func (m *Model) requestVolumes(pod *corev1.Pod) (shared []sharedVolume) {
	x := m.attach
	if x == nil || x.users == nil {
		return nil
	}
	for _, a := range m.attachmentsOf(pod) {
		switch i := slices.Index(m.Resources, x.resources[a.driver]); {
		case i < 0:
		case x.users[a] > 1:
			if _, known := x.shared[a]; !known {
				x.shared[a] = sharedVolume{len(x.shared), i}
			}
			shared = append(shared, x.shared[a])
		default:
			for len(m.requests) <= i {
				m.requests = append(m.requests, 0)
			}
			m.requests[i]++
		}
	}
	return shared
}

// setAttachLimits gives a node without pods its room for volumes. The given limits overrule its CSINode's.
func (m *Model) setAttachLimits(n *Node, limits map[string]int32) {
	if m.attach == nil {
		return
	}
	for i, name := range m.Resources {
		if driver, ok := strings.CutPrefix(string(name), attachPrefix); ok {
			n.Free[i] = greatestAmount
			if limit, ok := limits[driver]; ok {
				n.Free[i] = int64(limit)
			} else if limit, ok := m.attach.ofNode[n.Object.Name][driver]; ok {
				n.Free[i] = int64(limit)
			}
		}
	}
}

// attach counts a pod in among the users of a shared volume, with 1, or out, with -1.
func (n *Node) attach(v sharedVolume, delta int) {
	if n.volumes == nil {
		n.volumes = map[sharedVolume]int{}
	}
	before := n.volumes[v]
	if n.volumes[v] += delta; before == 0 || n.volumes[v] == 0 {
		n.Free[v.resource] -= int64(delta)
	}
}

// RequestsOn adds to the shape's requests the shared volumes that the node has yet to attach. Don't change the result.
func (s *Shape) RequestsOn(n *Node) Amounts {
	return s.requestsWith(func(v sharedVolume) bool { return n.volumes[v] == 0 })
}

// RequestsBeside is the most that a pod of the shape takes away from one of the other. Don't change the result.
func (s *Shape) RequestsBeside(other *Shape) Amounts {
	return s.requestsWith(func(v sharedVolume) bool { return !slices.Contains(other.sharedVolumes, v) })
}

func (s *Shape) requestsWith(counts func(sharedVolume) bool) Amounts {
	if len(s.sharedVolumes) == 0 {
		return s.Requests
	}
	requests := slices.Clone(s.Requests)
	for _, v := range s.sharedVolumes {
		for len(requests) <= v.resource {
			requests = append(requests, 0)
		}
		if counts(v) {
			requests[v.resource]++
		}
	}
	return requests
}

func describeAttachLimit(name corev1.ResourceName, request, free int64) string {
	return fmt.Sprintf("a node can attach %d %s, and the pod needs %d", max(free, 0), name, request)
}
