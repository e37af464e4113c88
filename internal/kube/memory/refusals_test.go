package memory_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func podWith(spec string) string { return pod("bad", container+", "+spec) }

func deploymentWith(spec string) string { return workload("Deployment", "bad", spec, container) }

func aliasBomb() string {
	text := "---\na0: &a0 [x]\n"
	for i := range 12 {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	return text
}

var refusals = map[string]struct{ manifest, want string }{
	"broken YAML":       {"---\nkind: Pod\n\tspec: {}", "check the indentation"},
	"plain text":        {"---\nhello", "not a Kubernetes object"},
	"no kind":           {"---\napiVersion: v1", "kind: it is missing"},
	"another kind":      {"---\n{apiVersion: v1, kind: Service}", `has no "Service"`},
	"an old version":    {"---\n{apiVersion: policy/v1beta1, kind: PodDisruptionBudget}", `use "policy/v1"`},
	"no separator":      {"---\nkind: Pod\nkind: Pod", `"kind" is set on line 4 and again on line 5`},
	"a bad list item":   {"---\n{apiVersion: v1, kind: List, items: [null]}", "item 1: it is not a Kubernetes object"},
	"the same name":     {pod("good", container), `document 1 at line 2 (Pod "good") has it too`},
	"a bad name":        {pod("Bad_Name", container), "metadata.name: Invalid value"},
	"a misspelt field":  {deploymentWith("replica: 3"), `(Deployment "bad"): unknown field "spec.replica"; check its spelling`},
	"the wrong case":    {deploymentWith("Replicas: 3"), `unknown field "spec.Replicas"`},
	"a quoted number":   {deploymentWith(`replicas: "3"`), "spec.replicas: it can't be this string; use a whole number"},
	"an unquoted true":  {podWith("nodeSelector: {gpu: true}"), "spec.nodeSelector: it can't be this bool; use text, in quotes"},
	"a bad quantity":    {pod("bad", requesting("memory: 4GB")), `spec.containers[0].resources.requests.memory: Invalid value: "4GB": use a quantity`},
	"a long exponent":   {pod("bad", requesting(`cpu: "1e-999999999"`)), "use a quantity"},
	"a vast request":    {pod("bad", requesting("cpu: 9E")), "at most 1P"},
	"a negative amount": {pod("bad", requesting("cpu: -1")), "use 0 or more"},
	"a bare gpu":        {pod("bad", requesting("gpu: 1")), "such as nvidia.com/gpu"},
	"above the limit":   {pod("bad", "containers: [{resources: {requests: {cpu: 2}, limits: {cpu: 1}}}]"), "above the limit"},
	"no container":      {pod("bad", ""), "spec.containers: Required value"},
	"a bad toleration":  {podWith("tolerations: [{key: a, effect: Never}]"), "spec.tolerations[0].effect"},
	"a bad affinity":    {pod("bad", strings.Replace(requireWest, "operator: In", "operator: Near", 1)), "matchExpressions[0].operator"},
	"a wrong selector":  {strings.Replace(deploymentWith(""), "{app: bad}", "{app: other}", 1), "spec.selector doesn't select them"},
	"a stuck strategy":  {deploymentWith("strategy: {rollingUpdate: {maxSurge: 0%, maxUnavailable: 0}}"), "both 0"},
	"min and max":       {budget("bad", "web", "minAvailable: 1, maxUnavailable: 1"), "keep one"},
	"a bad percentage":  {budget("bad", "web", "minAvailable: 120%"), "0% to 100%"},
	"a quoted count":    {budget("bad", "web", `minAvailable: "1"`), "without quotes"},
	"a bad policy":      {budget("bad", "web", "unhealthyPodEvictionPolicy: Always"), `"AlwaysAllow"`},

	"no topology key":          {podWith(required("podAffinity", "{}")), "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey"},
	"no weight":                {podWith(preferred("podAntiAffinity", 0, term("web", "zone"))), "podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].weight"},
	"a bad preferred term":     {podWith(preferred("podAffinity", 1, "{}")), "[0].podAffinityTerm.topologyKey"},
	"a bad pod selector":       {podWith(required("podAntiAffinity", "{topologyKey: a, labelSelector: {matchExpressions: [{key: a}]}}")), "labelSelector.matchExpressions[0].operator"},
	"a bad namespace selector": {podWith(required("podAffinity", "{topologyKey: a, namespaceSelector: {matchLabels: {a: '-'}}}")), "namespaceSelector.matchLabels"},
	"a bad namespace":          {podWith(required("podAffinity", "{topologyKey: a, namespaces: [A]}")), "use names of namespaces"},
	"a bad label key":          {podWith(required("podAffinity", "{topologyKey: a, labelSelector: {}, mismatchLabelKeys: ['-']}")), "use keys of labels"},
	"keys without a selector":  {podWith(required("podAffinity", "{topologyKey: a, matchLabelKeys: [a]}")), "narrow a labelSelector"},
	"no skew":                  {deployment("bad", 1, container+", topologySpreadConstraints: [{}]"), "spec.template.spec.topologySpreadConstraints[0].maxSkew"},
	"no action":                {podWith("topologySpreadConstraints: [{topologyKey: a, maxSkew: 1}]"), "use DoNotSchedule or ScheduleAnyway"},
	"soft minDomains":          {podWith(spreading("web", "zone", "ScheduleAnyway, minDomains: 2")), "only with DoNotSchedule"},
	"a bad taints policy":      {podWith(spreading("web", "zone", "DoNotSchedule, nodeTaintsPolicy: Honour")), "nodeTaintsPolicy"},
	"a bad affinity policy":    {podWith(spreading("web", "zone", "DoNotSchedule, nodeAffinityPolicy: Honour")), "nodeAffinityPolicy"},
	"the same spread twice":    {podWith("topologySpreadConstraints: [&c {topologyKey: a, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}, *c]"), "[1]: Forbidden"},

	"another scheduler": {podWith("schedulerName: volcano"), "spec.schedulerName: Forbidden: the embedded cluster doesn't model it; remove it"},
	"scheduling gates":  {podWith("schedulingGates: [{name: a}]"), "spec.schedulingGates"},
	"resource claims":   {podWith("resourceClaims: [{name: a}]"), "spec.resourceClaims"},
	"a runtime class":   {podWith("runtimeClassName: nvidia"), "spec.runtimeClassName"},
	"a priority class":  {podWith("priorityClassName: high"), "spec.priorityClassName"},
	"a paused rollout":  {deploymentWith("paused: true"), "spec.paused"},
	"a surging daemon":  {workload("DaemonSet", "bad", "updateStrategy: {rollingUpdate: {maxSurge: 1}}", container), "maxSurge: Forbidden"},

	"negative replicas":     {deploymentWith("replicas: -1"), "use 0 to 100000"},
	"too many replicas":     {deploymentWith("replicas: 100001"), "use 0 to 100000"},
	"an alias bomb":         {aliasBomb(), "with aliases expanded"},
	"a repeated long text":  {"---\na: &a " + strings.Repeat("x", 1<<18) + "\nb: [" + strings.Repeat("*a, ", 1000) + "]", "with aliases expanded"},
	"an alias in itself":    {"---\n&a [*a]", "levels deep"},
	"a list that is nested": {"---\n{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: List}]}", `has no "List"`},
}

func TestABadDocumentIsNamedAndNothingIsApplied(t *testing.T) {
	w := open(t, instant)
	for name, c := range refusals {
		t.Run(name, func(t *testing.T) {
			results, err := w.Apply(pod("good", container) + c.manifest)
			require.ErrorContains(t, err, c.want)
			require.Regexp(t, "^document 2", err.Error())
			require.Empty(t, results)
			require.Empty(t, w.Pods())
		})
	}
}

func TestManifestsPastALimitAreRefusedAsAWhole(t *testing.T) {
	w := open(t, instant)
	w.apply(deployment("first", 10, container))
	for want, manifests := range map[string]string{
		"hold no object":             "# nothing\n---\n",
		"the limit is 1048576":       strings.Repeat(" ", 1<<20+1),
		"would have 100001 pods":     deployment("second", 100_000-10, container) + pod("last", container),
		"would have 100002 pods":     deployment("first", 100_000, container) + deployment("second", 2, container),
		"shorter templates":          deployment("second", 50_000, "containers: [{name: main, args: ["+strings.Repeat("x", 10_000)+"]}]"),
		"use a quantity":             `{"apiVersion": "v1", "kind": "Pod", "spec": {"overhead": {"cpu": 1e-999999999}}}`,
		`duplicate field "metadata"`: `{"apiVersion": "v1", "kind": "Pod", "metadata": {}, "metadata": {}}`,
	} {
		_, err := w.Apply(manifests)
		require.ErrorContains(t, err, want)
		require.Len(t, w.Pods(), 10)
	}
}

func TestProblemsAreReportedTogether(t *testing.T) {
	_, err := open(t, instant).Apply(strings.Repeat(podWith("colour: red"), 25))
	lines := strings.Split(err.Error(), "\n")
	require.Len(t, lines, 21)
	require.Contains(t, lines[19], "document 20 at line 40")
	require.Equal(t, "and 5 more", lines[20])
}

func TestAnErrorCarriesNoControlCharacters(t *testing.T) {
	for _, spec := range []string{`"\e[2J": 1`, `overhead: {"\e[2J": x}`, `overhead: {"\e[2J": 9E}`, `nodeSelector: {"\e[2J": "\e[2J"}`} {
		_, err := open(t, instant).Apply(podWith(spec))
		require.ErrorContains(t, err, "[2J")
		require.NotContains(t, err.Error(), "\x1b")
	}
}
