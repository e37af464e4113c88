package autoscaler

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-project/drover/internal/rules/packing"
	"github.com/drover-project/drover/internal/rules/pods"
)

// mostRequestedPods is the limit of one request.
const mostRequestedPods = 20_000

// futurePods are the pods that a request is for and that don't exist yet, with the claims that Kubernetes would make for them.
type futurePods struct {
	pods           []*corev1.Pod
	claims         []*corev1.PersistentVolumeClaim
	resourceClaims []*resourcev1.ResourceClaim
}

func (f futurePods) addTo(s packing.Snapshot) packing.Snapshot {
	s.Pending, s.Claims = slices.Concat(s.Pending, f.pods), slices.Concat(s.Claims, f.claims)
	s.ResourceClaims = slices.Concat(s.ResourceClaims, f.resourceClaims)
	return s
}

func (r *request) podCount() (count int) {
	for _, set := range r.Spec.PodSets {
		count += int(set.Count)
	}
	return count
}

// futurePodsOf returns an error if the request names an object that doesn't exist. Its pods have less priority than any real
// one, and than those of an earlier turn, so that they take nobody's room.
func (s *clusterState) futurePodsOf(r *request, turn int) (f futurePods, _ error) {
	consumers := slices.Clone(s.consumers()[r.String()])
	templates, counts := make([]*corev1.PodTemplate, len(r.Spec.PodSets)), make([]int, len(r.Spec.PodSets))
	for i, set := range r.Spec.PodSets {
		if templates[i], counts[i] = s.PodTemplates.Get(r.Namespace+"/"+set.PodTemplateRef.Name), int(set.Count); templates[i] == nil {
			return f, fmt.Errorf("its PodTemplate %s doesn't exist", set.PodTemplateRef.Name)
		}
	}
	// A pod doesn't say which set it is of. It counts for one that requests the same, or else for any.
	for _, strict := range []bool{true, false} {
		for i, template := range templates {
			wanted := pods.Requests(&corev1.Pod{Spec: pods.WithDefaultRequests(template.Template.Spec)})
			consumers = slices.DeleteFunc(consumers, func(pod *corev1.Pod) bool {
				if counts[i] == 0 || strict && !sameAmounts(pods.Requests(pod), wanted) {
					return false
				}
				counts[i]--
				return true
			})
		}
	}
	for i, template := range templates {
		spec := pods.WithDefaultRequests(template.Template.Spec)
		spec.Priority, spec.SchedulingGates, spec.NodeName = new(int32(math.MinInt32/2-turn)), nil, ""
		like := pods.TrimPod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Labels: template.Template.Labels}, Spec: spec})
		for j := range counts[i] {
			pod := *like
			// No real object has such a name.
			pod.Name = fmt.Sprintf("%s#%d-%d", r.Name, i, j)
			pod.UID = types.UID(r.Namespace + "/" + pod.Name)
			if err := s.addClaims(&f, &pod, &spec); err != nil {
				return f, err
			}
			f.pods = append(f.pods, &pod)
		}
	}
	return f, nil
}

// addClaims makes the claims that come from templates in the pod's whole spec.
func (s *clusterState) addClaims(f *futurePods, pod *corev1.Pod, spec *corev1.PodSpec) error {
	owned := func(name string) metav1.ObjectMeta {
		owner := metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))
		name = pod.Name + "-" + name
		return metav1.ObjectMeta{Namespace: pod.Namespace, Name: name, UID: types.UID(pod.Namespace + "/" + name), OwnerReferences: []metav1.OwnerReference{*owner}}
	}
	for _, volume := range spec.Volumes {
		if volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil {
			claim := &corev1.PersistentVolumeClaim{ObjectMeta: owned(volume.Name), Spec: volume.Ephemeral.VolumeClaimTemplate.Spec}
			if claim.Spec.StorageClassName == nil {
				claim.Spec.StorageClassName = s.defaultStorageClass()
			}
			f.claims = append(f.claims, claim)
		}
	}
	for _, reference := range spec.ResourceClaims {
		if reference.ResourceClaimTemplateName == nil {
			continue
		}
		template := s.ResourceClaimTemplates.Get(pod.Namespace + "/" + *reference.ResourceClaimTemplateName)
		if template == nil {
			return fmt.Errorf("its ResourceClaimTemplate %s doesn't exist", *reference.ResourceClaimTemplateName)
		}
		claim := &resourcev1.ResourceClaim{ObjectMeta: owned(reference.Name), Spec: template.Spec.Spec}
		f.resourceClaims = append(f.resourceClaims, claim)
		pod.Status.ResourceClaimStatuses = append(pod.Status.ResourceClaimStatuses, corev1.PodResourceClaimStatus{Name: reference.Name, ResourceClaimName: &claim.Name})
	}
	return nil
}

// defaultStorageClass returns the newest class that is marked as the default, as Kubernetes does, or nil.
func (s *clusterState) defaultStorageClass() (name *string) {
	var newest metav1.Time
	for _, class := range s.StorageClasses.All() {
		if class.Annotations[pods.AnnotationDefaultClass] == "true" && (name == nil || newest.Before(&class.CreationTimestamp)) {
			name, newest = &class.Name, class.CreationTimestamp
		}
	}
	return name
}

// readConsumers lists, by request, the pods that the packing counts already, or that have had their room.
func (s *clusterState) readConsumers() map[string][]*corev1.Pod {
	consumers := map[string][]*corev1.Pod{}
	for node, onNode := range s.podsOn {
		for _, pod := range onNode {
			if name := pod.Annotations[pods.AnnotationConsumesRequest]; name != "" && (node != "" || s.waitingOf[pod] != nil) {
				consumers[pod.Namespace+"/"+name] = append(consumers[pod.Namespace+"/"+name], pod)
			}
		}
	}
	return consumers
}

func sameAmounts(a, b corev1.ResourceList) bool { return equality.Semantic.DeepEqual(a, b) }
