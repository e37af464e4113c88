package bench_test

import (
	"crypto/sha256"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
)

const crowdReplicas = 10

func crowdImage(name string) string {
	return fmt.Sprintf("registry.example.com/platform/%s@sha256:%x", name, sha256.Sum256([]byte(name)))
}

// managedBy returns a field set of about this many bytes.
func managedBy(manager string, size int) metav1.ManagedFieldsEntry {
	fields := make([]string, size/20)
	for i := range fields {
		fields[i] = fmt.Sprintf(`"f:someField%03d":{}`, i)
	}
	return metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1", Time: new(metav1.Now()),
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1("{" + strings.Join(fields, ",") + "}"),
	}
}

// withKubelet gives a new Node what a kubelet and the controllers would.
func withKubelet(node *corev1.Node) *corev1.Node {
	now := metav1.Now()
	node.Spec.Taints = nil
	node.ManagedFields = append(node.ManagedFields, managedBy("kubelet", 1200))
	node.Annotations["node.alpha.kubernetes.io/ttl"] = "300"
	node.Annotations["volumes.kubernetes.io/controller-managed-attach-detach"] = "true"
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady"}}
	for _, kind := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable} {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: kind, Status: corev1.ConditionFalse, Reason: "KubeletHasNo" + string(kind)})
	}
	for i := range node.Status.Conditions {
		c := &node.Status.Conditions[i]
		c.LastHeartbeatTime, c.LastTransitionTime, c.Message = now, now, "kubelet is posting "+c.Reason
	}
	for i := range 25 {
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{crowdImage(fmt.Sprint("app-", i))}, SizeBytes: 1 << 27})
	}
	return node
}

// crowdPod is a running replica of one of many Deployments. Ten of them fill three quarters of a node.
func crowdPod(index int, node string) *corev1.Pod {
	app, now := fmt.Sprint("app-", index/crowdReplicas), metav1.Now()
	const hash = "7c9d8f6b54"
	uid := func(kind, number int) types.UID {
		return types.UID(fmt.Sprintf("%08x-0000-4000-8000-%012x", kind, number))
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: fmt.Sprint("team-", index/500), Name: fmt.Sprintf("%s-%s-%05x", app, hash, index), GenerateName: app + "-" + hash + "-",
			UID: uid(1, index), CreationTimestamp: now,
			Labels: map[string]string{
				"app.kubernetes.io/name": app, "app.kubernetes.io/instance": app + "-production", "app.kubernetes.io/version": "1.42.0",
				"app.kubernetes.io/managed-by": "Helm", "pod-template-hash": hash,
			},
			Annotations: map[string]string{"prometheus.io/scrape": "true", "checksum/config": fmt.Sprintf("%x", sha256.Sum256([]byte(app)))},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app + "-" + hash, UID: uid(2, index/crowdReplicas), Controller: new(true), BlockOwnerDeletion: new(true),
			}},
			ManagedFields: []metav1.ManagedFieldsEntry{managedBy("kube-controller-manager", 1800), managedBy("kubelet", 700)},
		},
		Spec: corev1.PodSpec{
			NodeName: node, ServiceAccountName: app, Priority: new(int32(0)), TerminationGracePeriodSeconds: new(int64(30)),
			NodeSelector: map[string]string{corev1.LabelOSStable: "linux"},
			Volumes: []corev1.Volume{
				{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: app}}}},
				{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: app + "-tls"}}},
				{Name: fmt.Sprintf("kube-api-access-%05x", index), VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
					Sources: []corev1.VolumeProjection{{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}}},
				}}},
			},
		},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, HostIP: "10.0.0.1", PodIP: "10.64.0.1", StartTime: &now, QOSClass: corev1.PodQOSBurstable},
	}
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations,
			corev1.Toleration{Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))})
	}
	for _, kind := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	addCrowdContainer(pod, app, 12)
	addCrowdContainer(pod, "proxy", 4)
	return pod
}

func addCrowdContainer(pod *corev1.Pod, name string, variables int) {
	size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("150m"), corev1.ResourceMemory: resource.MustParse("600Mi")}
	container := corev1.Container{
		Name: name, Image: crowdImage(name), Resources: corev1.ResourceRequirements{Requests: size, Limits: size},
		Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080, Protocol: corev1.ProtocolTCP}},
	}
	for i := range variables {
		container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("SERVICE_SETTING_", i), Value: "https://" + name + ".internal.example.com"})
	}
	for _, volume := range pod.Spec.Volumes {
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: "/var/run/" + volume.Name, ReadOnly: true})
	}
	pod.Spec.Containers = append(pod.Spec.Containers, container)
	pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
		Name: name, Ready: true, Image: container.Image, ImageID: container.Image, ContainerID: fmt.Sprintf("containerd://%x", sha256.Sum256([]byte(pod.Name+name))),
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: pod.CreationTimestamp}},
	})
}

func oversizedPod(name string) *corev1.Pod {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("64")}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, UID: uuid.NewUUID(), CreationTimestamp: metav1.Now()},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "none", Resources: corev1.ResourceRequirements{Requests: requests}}}},
		Status: corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
		}},
	}
}
