package pods

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// trimMeta keeps identity, labels, owners, times and the named annotations.
func trimMeta(meta *metav1.ObjectMeta, annotations ...string) metav1.ObjectMeta {
	trimmed := metav1.ObjectMeta{
		Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion,
		Labels: meta.Labels, OwnerReferences: meta.OwnerReferences,
		CreationTimestamp: meta.CreationTimestamp, DeletionTimestamp: meta.DeletionTimestamp,
	}
	for _, key := range annotations {
		if value, ok := meta.Annotations[key]; ok {
			metav1.SetMetaDataAnnotation(&trimmed, key, value)
		}
	}
	return trimmed
}

// TrimPod returns a small pod about which this package gives the same answers, but for Demand.TopologyScore. It
// keeps identity, labels, owners, times and the conditions PodScheduled and Ready. Its one nameless container has the
// pod's effective requests and host ports.
//
// Like the other Trim functions, it can be applied twice, and shares maps and lists with the original.
func TrimPod(pod *corev1.Pod) *corev1.Pod {
	trimmed := &corev1.Pod{
		ObjectMeta: trimMeta(&pod.ObjectMeta, corev1.MirrorPodAnnotationKey, AnnotationDoNotDisrupt, AnnotationSafeToEvict,
			AnnotationSuccessorFirst, AnnotationReleasedHash, AnnotationReleasedAt, AnnotationHookOf,
			AnnotationDaemonSetPod, AnnotationSafeToEvictVolumes, AnnotationConsumesRequest),
		Spec:   trimPodSpec(pod),
		Status: corev1.PodStatus{Phase: pod.Status.Phase, NominatedNodeName: pod.Status.NominatedNodeName, ResourceClaimStatuses: pod.Status.ResourceClaimStatuses},
	}
	trimmed.DeletionGracePeriodSeconds = pod.DeletionGracePeriodSeconds
	if NamesItsNode(pod) {
		trimmed.ManagedFields = NodeNameOwnership
	}
	trimmed.Spec.TerminationGracePeriodSeconds, trimmed.Spec.PriorityClassName = pod.Spec.TerminationGracePeriodSeconds, pod.Spec.PriorityClassName
	if !MayPreempt(pod) {
		trimmed.Spec.PreemptionPolicy = pod.Spec.PreemptionPolicy
	}
	if volume := localVolume(pod); volume != nil {
		trimmed.Spec.Volumes = append(trimmed.Spec.Volumes, *volume)
	}
	if metav1.HasAnnotation(pod.ObjectMeta, AnnotationDoNotDisrupt) {
		trimmed.Status.StartTime = pod.Status.StartTime
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled || c.Type == corev1.PodReady {
			kept := corev1.PodCondition{Type: c.Type, Status: c.Status, Reason: c.Reason}
			if c.Type == corev1.PodScheduled && IsUnschedulable(pod) {
				kept.Message, kept.LastProbeTime = c.Message, metav1.NewTime(RefusedAt(pod))
			}
			trimmed.Status.Conditions = append(trimmed.Status.Conditions, kept)
		}
	}
	return trimmed
}

func trimPodSpec(pod *corev1.Pod) corev1.PodSpec {
	container := corev1.Container{Resources: corev1.ResourceRequirements{Requests: Requests(pod)}}
	for _, p := range hostPorts(pod) {
		container.Ports = append(container.Ports, corev1.ContainerPort{HostIP: p.address, Protocol: p.protocol, HostPort: p.number})
	}
	spec := corev1.PodSpec{
		Containers: []corev1.Container{container}, NodeName: pod.Spec.NodeName, NodeSelector: pod.Spec.NodeSelector,
		Tolerations: pod.Spec.Tolerations, Priority: pod.Spec.Priority, HostNetwork: pod.Spec.HostNetwork,
		SchedulingGates: pod.Spec.SchedulingGates, ResourceClaims: pod.Spec.ResourceClaims,
	}
	if spreads := append(slices.Clip(spreadConstraints(pod, corev1.DoNotSchedule)), SoftZoneSpreads(pod)...); len(spreads) > 0 {
		spec.TopologySpreadConstraints = spreads
	}
	affinity := corev1.Affinity{NodeAffinity: nodeAffinity(pod)}
	if terms := affinityTerms(pod); len(terms) > 0 {
		affinity.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
	}
	if terms := antiAffinityTerms(pod); len(terms) > 0 {
		affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
	}
	if affinity != (corev1.Affinity{}) {
		spec.Affinity = new(affinity)
	}
	for _, volume := range pod.Spec.Volumes {
		source := corev1.VolumeSource{PersistentVolumeClaim: volume.PersistentVolumeClaim}
		if volume.Ephemeral != nil {
			source.Ephemeral = &corev1.EphemeralVolumeSource{}
		}
		if isInlineDisk(&volume) {
			source = volume.VolumeSource
		}
		if source != (corev1.VolumeSource{}) {
			spec.Volumes = append(spec.Volumes, corev1.Volume{Name: volume.Name, VolumeSource: source})
		}
	}
	return spec
}

// TrimDaemonSet keeps a DaemonSet's generation, and its template, trimmed as a pod is.
func TrimDaemonSet(set *appsv1.DaemonSet) *appsv1.DaemonSet {
	pod := templatePod(set)
	trimmed := &appsv1.DaemonSet{
		ObjectMeta: trimMeta(&set.ObjectMeta),
		Spec:       appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: trimPodSpec(pod)}},
	}
	trimmed.Generation = set.Generation
	return trimmed
}

// TrimClaim keeps what a claim is bound to, or could be.
func TrimClaim(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	spec := &claim.Spec
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: trimMeta(&claim.ObjectMeta, selectedNodeAnnotation, corev1.BetaStorageClassAnnotation),
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: spec.VolumeName, StorageClassName: spec.StorageClassName, AccessModes: spec.AccessModes,
			VolumeMode: spec.VolumeMode, Selector: spec.Selector, Resources: corev1.VolumeResourceRequirements{Requests: spec.Resources.Requests},
		},
	}
}

// TrimVolume keeps where a volume can be used, which claims it suits, and which CSI driver attaches it.
func TrimVolume(volume *corev1.PersistentVolume) *corev1.PersistentVolume {
	spec := &volume.Spec
	return &corev1.PersistentVolume{
		ObjectMeta: trimMeta(&volume.ObjectMeta),
		Spec: corev1.PersistentVolumeSpec{
			NodeAffinity: spec.NodeAffinity, StorageClassName: spec.StorageClassName, AccessModes: spec.AccessModes,
			VolumeMode: spec.VolumeMode, Capacity: spec.Capacity, ClaimRef: spec.ClaimRef,
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: spec.Local, HostPath: spec.HostPath, CSI: csiSource(volume)},
		},
		Status: corev1.PersistentVolumeStatus{Phase: volume.Status.Phase},
	}
}

// TrimStorageClass keeps when and where a class makes volumes, and whether it is the default.
func TrimStorageClass(class *storagev1.StorageClass) *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta:  trimMeta(&class.ObjectMeta, AnnotationDefaultClass),
		Provisioner: class.Provisioner, VolumeBindingMode: class.VolumeBindingMode, AllowedTopologies: class.AllowedTopologies,
	}
}

// TrimNamespace keeps a namespace's labels.
func TrimNamespace(namespace *corev1.Namespace) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: trimMeta(&namespace.ObjectMeta)}
}

// TrimDeployment keeps how many pods a Deployment wants, and how it replaces one.
func TrimDeployment(d *appsv1.Deployment) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: trimMeta(&d.ObjectMeta),
		Spec:       appsv1.DeploymentSpec{Replicas: d.Spec.Replicas, Strategy: d.Spec.Strategy, MinReadySeconds: d.Spec.MinReadySeconds},
	}
}

// TrimStatefulSet keeps how many pods a StatefulSet wants.
func TrimStatefulSet(set *appsv1.StatefulSet) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{ObjectMeta: trimMeta(&set.ObjectMeta), Spec: appsv1.StatefulSetSpec{Replicas: set.Spec.Replicas}}
}
