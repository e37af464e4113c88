package kube

import corev1 "k8s.io/api/core/v1"

// LabelProject names the namespace that owns a Node. It is also the key of the Node's taint.
const LabelProject = "drover.dev/project"

// TenancyTaint returns the taint of a project's Nodes. Its effect evicts nothing.
func TenancyTaint(project string) corev1.Taint {
	return corev1.Taint{Key: LabelProject, Value: project, Effect: corev1.TaintEffectNoSchedule}
}
