package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/kube"
)

var (
	tolerateAll = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	dryRun      = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
)

// applyTenancy declares a group of one node. The fields are YAML in flow style.
func (d *installation) applyTenancy(fields string) {
	d.t.Helper()
	d.run("apply", "-f", d.file(fmt.Sprintf(
		"{metadata: {name: %s}, spec: {fixed_node_count: 1, template: {resources: {platform: cpu-d3, preset: 4vcpu-16gb}}, %s}}", d.group, fields)))
}

func (d *installation) convergeTenancy(fields string) {
	d.t.Helper()
	d.applyTenancy(fields)
	d.awaitRollout()
}

// visit returns a pod that asks for the group's nodes and tolerates everything.
func (d *installation) visit(app string) corev1.PodTemplateSpec {
	template := d.podTemplate(app)
	template.Spec.Tolerations = tolerateAll
	return template
}

// tryNodeName asks whether the cluster would take a pod that names its node.
func (c *tenant) tryNodeName(node string, annotations map[string]string) error {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "named", Annotations: annotations}, Spec: c.podTemplate("named").Spec}
	pod.Spec.NodeName = node
	_, err := c.client.CoreV1().Pods(c.name).Create(c.t.Context(), pod, dryRun)
	return err
}

func (c *tenant) awaitRefusal(node string, refused bool) {
	c.t.Helper()
	testbed.Await(c.t, fmt.Sprintf("%s to be refused: %t", c.name, refused), func(context.Context) error {
		if err := c.tryNodeName(node, nil); apierrors.IsForbidden(err) != refused || err != nil && !refused {
			return errors.Join(errors.New("not yet"), err)
		}
		return nil
	})
}

// awaitUnbound waits until the scheduler has given an app's one pod this reason, with this text.
func (c *tenant) awaitUnbound(app, reason, text string) {
	c.t.Helper()
	testbed.Await(c.t, app+" to be told "+text, func(context.Context) error {
		pods := c.pods(app)
		if len(pods) == 1 && pods[0].Spec.NodeName == "" && slices.ContainsFunc(pods[0].Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled && c.Reason == reason && strings.Contains(c.Message, text)
		}) {
			return nil
		}
		return fmt.Errorf("its pods are %v", pods)
	})
}

func (d *installation) awaitPolicies(count int) {
	d.t.Helper()
	testbed.Await(d.t, fmt.Sprint(count, " policies and bindings"), func(context.Context) error {
		names := d.kubectl("get", "validatingadmissionpolicies,validatingadmissionpolicybindings", "-l", groupLabel+"="+d.group, "-o", "name")
		if len(strings.Fields(names)) != count {
			return fmt.Errorf("there are %q", names)
		}
		return nil
	})
}

func TestOnlyItsOwnerAndTheSystemGetOntoASoleTenantNode(t *testing.T) {
	plane := testbed.SharedControlPlane(t)
	stranger, system := newTenant(t, plane), newTenant(t, plane)
	d := install(t, "system_namespaces: ["+system.name+"]")
	d.convergeTenancy("")
	node, taint := d.nodeNames()[0], kube.LabelProject+"="+d.name+":NoSchedule"
	stranger.createPod("earlier", d.podTemplate("earlier"))
	stranger.awaitServing("earlier", 1)

	d.convergeTenancy("project: " + d.name)
	d.awaitTaints(node, taint)
	assert.Equal(t, d.name, d.kubeNode(node).Labels[kube.LabelProject])
	stranger.awaitRefusal(node, true)
	refusal := fmt.Sprintf("the nodes of group %q belong to project %q", d.group, d.name)

	stranger.createPod("ordinary", d.podTemplate("ordinary"))
	stranger.awaitUnbound("ordinary", corev1.PodReasonUnschedulable, "untolerated taint")
	stranger.createPod("tolerant", d.visit("tolerant"))
	stranger.awaitUnbound("tolerant", corev1.PodReasonSchedulerError, refusal)
	stranger.runEverywhere(d.visit("agent"))
	stranger.awaitUnbound("agent", corev1.PodReasonSchedulerError, refusal)
	assert.ErrorContains(t, stranger.tryNodeName(node, nil), refusal)
	assert.ErrorContains(t, stranger.tryNodeName(node, map[string]string{corev1.MirrorPodAnnotationKey: "static"}), refusal)
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "ordinary"}, Target: corev1.ObjectReference{Kind: "Node", Name: node}}
	assert.ErrorContains(t, d.client.CoreV1().Pods(stranger.name).Bind(t.Context(), binding, metav1.CreateOptions{}), refusal)
	assert.ErrorContains(t, d.client.CoreV1().RESTClient().Post().Namespace(stranger.name).Resource("bindings").Body(binding).Do(t.Context()).Error(), refusal)

	owned := d.podTemplate("owned")
	owned.Spec.Tolerations = []corev1.Toleration{{Key: kube.LabelProject, Value: d.name, Effect: corev1.TaintEffectNoSchedule}}
	d.createPod("owned", owned)
	d.awaitServing("owned", 1)
	system.runEverywhere(d.visit("agent"))
	system.awaitServing("agent", 1)
	stranger.kubectl("label", "pod", "earlier", "changed=yes")
	stranger.awaitServing("earlier", 1)

	d.convergeTenancy(fmt.Sprintf("project: %s, share_settings: {share_type: SPECIFIC_PROJECTS, projects: [%s]}", d.name, stranger.name))
	stranger.awaitServing("tolerant", 1)
	d.convergeTenancy("")
	d.awaitTaints(node)
	d.awaitPolicies(0)
	for _, app := range []string{"ordinary", "earlier"} {
		stranger.awaitServing(app, 1)
	}
	d.awaitServing("owned", 1)
	assert.Equal(t, []string{node}, d.nodeNames())
	assert.Empty(t, d.events("TenancyFailed"))
	d.assertAtRest(1)
}

func TestAnEditedOrDeletedPolicyIsPutBackUntilItsGroupIsDeleted(t *testing.T) {
	d := install(t)
	stranger := newTenant(t, d.plane)
	d.convergeTenancy("project: " + d.name)
	node, name := d.nodeNames()[0], "drover-tenancy-"+d.get().GetMetadata().GetId()
	admission := d.client.AdmissionregistrationV1()
	read := func(ctx context.Context) ([]any, *admissionv1.ValidatingAdmissionPolicy, error) {
		policy, policyErr := admission.ValidatingAdmissionPolicies().Get(ctx, name, metav1.GetOptions{})
		binding, bindingErr := admission.ValidatingAdmissionPolicyBindings().Get(ctx, name, metav1.GetOptions{})
		return []any{policy.Labels, policy.Spec, binding.Labels, binding.Spec}, policy, errors.Join(policyErr, bindingErr)
	}
	original, _, err := read(t.Context())
	require.NoError(t, err)
	for _, edit := range [][]string{
		{"patch", "validatingadmissionpolicy", name, "--type=merge", "-p", `{"spec": {"validations": [{"expression": "true"}]}}`},
		{"patch", "validatingadmissionpolicybinding", name, "--type=merge", "-p", `{"spec": {"validationActions": ["Audit"]}}`},
		{"label", "validatingadmissionpolicy", name, "drover.dev/installation-"},
		{"delete", "validatingadmissionpolicybinding", name, "--wait=false"},
		{"delete", "validatingadmissionpolicy", name, "--wait=false"},
	} {
		d.kubectl(edit...)
		testbed.Await(t, fmt.Sprint("the undoing of ", edit), func(ctx context.Context) error {
			now, policy, err := read(ctx)
			if err == nil && (!equality.Semantic.DeepEqual(original, now) || policy.Status.ObservedGeneration != policy.Generation ||
				policy.Status.TypeChecking == nil || len(policy.Status.TypeChecking.ExpressionWarnings) > 0) {
				err = fmt.Errorf("it is %v, with the status %v", now, policy.Status)
			}
			return err
		})
	}
	d.kubectl("taint", "node", node, kube.LabelProject+"-")
	d.awaitTaints(node, kube.LabelProject+"="+d.name+":NoSchedule")
	stranger.awaitRefusal(node, true)

	d.run("delete", d.group)
	d.awaitPolicies(0)
	assert.Empty(t, d.kubeNodes())
}

// The manual warns of both.
func TestKubeSchedulerPrefersAndPreemptsOnANodeThatRefusesThePod(t *testing.T) {
	d := install(t)
	stranger := newTenant(t, d.plane)
	d.convergeTenancy("project: " + d.name)
	node := d.nodeNames()[0]
	stranger.awaitRefusal(node, true)
	refusal := "belong to project"
	large := func(template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
		template.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("3")}
		return template
	}

	small := corev1.ResourceList{"cpu": resource.MustParse("200m"), "memory": resource.MustParse("512Mi"), "pods": resource.MustParse("10")}
	_, err := d.client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: stranger.name, Labels: map[string]string{groupLabel: d.group}, Annotations: map[string]string{testbed.KWOKAnnotation: "fake"}},
		Status:     corev1.NodeStatus{Capacity: small, Allocatable: small},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	stranger.createPod("ordinary", d.podTemplate("ordinary"))
	stranger.awaitServing("ordinary", 1)
	stranger.createPod("tolerant", d.visit("tolerant"))
	stranger.awaitUnbound("tolerant", corev1.PodReasonSchedulerError, refusal)

	d.createPod("owned", large(d.visit("owned")))
	d.awaitServing("owned", 1)
	d.kubectl("create", "priorityclass", stranger.name, "--value=1000")
	urgent := large(d.visit("urgent"))
	urgent.Spec.PriorityClassName = stranger.name
	stranger.createPod("urgent", urgent)
	d.awaitServing("owned", 0)
	stranger.awaitUnbound("urgent", corev1.PodReasonSchedulerError, refusal)

	d.run("delete", d.group)
	d.awaitPolicies(0)
}

func TestADroverThatMayNotTouchPoliciesRunsItsOpenGroups(t *testing.T) {
	d := install(t)
	grant := func(role, verbs, resources string) {
		d.kubectl("create", "clusterrole", d.name+role, "--verb="+verbs, "--resource="+resources)
		d.kubectl("create", "clusterrolebinding", d.name+role, "--clusterrole="+d.name+role, "--user="+d.name)
	}
	grant("-nodes", "get,list,watch,patch,delete,create,update", "nodes,nodes/status")
	grant("-uid", "get,watch", "namespaces")
	grant("-mark", "get,create,update", "leases")
	kubeconfig, err := clientcmd.LoadFromFile(d.plane.Kubeconfig)
	require.NoError(t, err)
	kubeconfig.AuthInfos["admin"].Impersonate = d.name
	limited, configFile := filepath.Join(d.dir, "kubeconfig"), filepath.Join(d.dir, "drover.yaml")
	require.NoError(t, clientcmd.WriteToFile(*kubeconfig, limited))
	config, err := os.ReadFile(configFile)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(configFile, []byte(strings.ReplaceAll(string(config), d.plane.Kubeconfig, limited)), 0o600))
	d.services["provisioner"].Kill()
	d.services["provisioner"].start()

	d.convergeTenancy("")
	d.applyTenancy("project: " + d.name)
	assert.Equal(t, "TenancyPending", d.awaitWait("validatingadmissionpolicies.admissionregistration.k8s.io is forbidden").GetCode())
	grant("-policies", "get,list,watch,create,update,delete", "validatingadmissionpolicies,validatingadmissionpolicybindings")
	d.awaitRollout()
	d.onlyEvent("TenancyFailed")
	d.awaitPolicies(2)
	d.convergeTenancy("project: other")
	d.convergeTenancy("")
	d.awaitPolicies(0)
}
