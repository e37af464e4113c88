package admission_test

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/drover-project/drover/internal/rules/admission"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	nvlink     = "nvlink: {nvl_instance_group_id: rack-1}"
	filesystem = "{attach_mode: READ_ONLY, mount_tag: data, existing_filesystem: {id: fs-1}}"
)

// many repeats an item, numbering each.
func many(count int, format string) string {
	var items []string
	for i := range count {
		items = append(items, fmt.Sprintf(format, i))
	}
	return strings.Join(items, ", ")
}

func TestABrokenRuleGivesItsFieldAndTheWayOut(t *testing.T) {
	type rule struct{ patch, field, wayOut string }
	auto := func(fields string) string { return "fixed_node_count: null, autoscaling: {" + fields + "}" }
	schedule := func(fields string) string { return auto("max_node_count: 2, schedules: [{" + fields + "}]") }
	repair := func(rules string) string { return "auto_repair: {conditions: [" + rules + "]}" }
	rules := []rule{
		{`version: "1.33.0"`, "version", `write it as "1.31"`},
		{`version: "v1.33"`, "version", "MAJOR.MINOR"},
		{`version: "1.33-nebius-node.0"`, "version", "to pin an image"},
		{`version: "1.33-nebius-node.7"`, "version", `use "1.33-nebius-node.1" or`},
		{`version: "1.34"`, "version", "newer than the control plane; use 1.30 to 1.33"},
		{`version: "2.0"`, "version", "newer than the control plane"},
		{`version: "1.29"`, "version", "three minor versions behind the control plane; use 1.30 to 1.33"},
		{`fixed_node_count: null`, "fixed_node_count", "exactly one"},
		{`fixed_node_count: -1`, "fixed_node_count", "use 0 to 5000"},
		{`fixed_node_count: 5001`, "fixed_node_count", "use 0 to 5000"},
		{`zone: "north pole"`, "zone", "use up to 63"},
		{`description: ` + strings.Repeat("é", 4097), "description", "shorten it"},
		{`deletion_policy: 9`, "deletion_policy", "not one of its values"},

		{`strategy: {max_surge: {count: 0}}`, "strategy", "raise one of them"},
		{`strategy: {max_surge: {percent: 0}, max_unavailable: {percent: 0}}`, "strategy", "raise one of them"},
		{`strategy: {max_surge: {percent: 101}}`, "strategy.max_surge", "use 0% to 100%"},
		{`strategy: {max_unavailable: {count: -1}}`, "strategy.max_unavailable", "use 0 to 5000"},
		{`strategy: {drain_timeout: -1s}`, "strategy.drain_timeout", "use 0 or more"},
		{`strategy: {min_ready: 315576000000s}`, "strategy.min_ready", "at most 365d"},
		{`strategy: {startup_timeout: 0s}`, "strategy.startup_timeout", "such as 15m"},
		{`strategy: {on_failure: 2}`, "strategy.on_failure", "not one of its values"},
		{`strategy: {max_surge: {count: 1}}, ` + template(nvlink), "strategy.max_surge", "set it to 0"},
		{`strategy: {max_unavailable: {count: 0}}, ` + template(nvlink), "strategy", "raise one of them"},

		{auto(`min_node_count: 3, max_node_count: 2`), "autoscaling.max_node_count", "use 3 or more"},
		{auto(`max_node_count: 5001`), "autoscaling.max_node_count", "use 0 to 5000"},
		{auto(`max_node_count: 2, spare_node_count: 3`), "autoscaling.spare_node_count", "use 0 to 2"},
		{auto(`scale_in_threshold_percent: 101`), "autoscaling.scale_in_threshold_percent", "use 0 to 100"},
		{auto(`out_of_stock_delay: 0s`), "autoscaling.out_of_stock_delay", "such as 5m"},
		{auto(`max_node_count: 2, limits: {gpus: -1}`), "autoscaling.limits.gpus", "use 0 to"},
		{auto(`min_node_count: 2, max_node_count: 2, limits: {vcpus: 7}`), "autoscaling.limits.vcpus", "no room for 2 nodes of 4vcpu-16gb"},
		{auto(`max_node_count: 2, limits: {memory_gibibytes: 0}`), "autoscaling.limits.memory_gibibytes", "no room for 1 node"},
		{schedule(`start_time: "8am", duration: 60s, min_node_count: 1`), "autoscaling.schedules[0].start_time", "24-hour clock"},
		{schedule(`start_time: "08:00", min_node_count: 1`), "autoscaling.schedules[0].duration", "such as 10h"},
		{schedule(`start_time: "08:00", duration: 60s, min_node_count: 3`), "autoscaling.schedules[0].min_node_count", "use 1 to max_node_count"},
		{schedule(`start_time: "08:00", duration: 60s, min_node_count: 1, time_zone: Mars/Olympus`), "autoscaling.schedules[0].time_zone", "such as"},
		{`maintenance: {max_node_age: 60s}`, "maintenance.max_node_age", "such as 30d"},
		{`zone: a, zones: [b]`, "zones", "remove zone"},
		{`zones: [a, ""]`, "zones[1]", "name a zone"},
		{`zones: [a, b, a]`, "zones[2]", "remove one"},
		{`zones: [a, "b, c"]`, "zones[1]", "use up to 63"},
		{`zones: [` + many(11, "z%d") + `]`, "zones", "10"},
		{`zones: [a, b], ` + template(nvlink), "zones", "list only that one"},
		{template(`alternatives: [{}]`), "template.alternatives[0]", "so is the template itself"},
		{template(`alternatives: [{preemptible: true}, {preset: 4vcpu-16gb, preemptible: true}]`), "template.alternatives[1]", "so is alternatives[0]"},
		{template(`alternatives: [{preset: 3vcpu}]`), "template.alternatives[0].preset", "2vcpu-8gb"},
		{template(`alternatives: [{platform: cpu-z9}]`), "template.alternatives[0].platform", "cpu-e2"},
		{template(`alternatives: [` + many(31, "{preset: p%d}") + `]`), "template.alternatives", "30"},
		{auto(`max_node_count: 2`) + ", " + template(nvlink), "autoscaling", "use fixed_node_count"},

		{repair(`{type: "a b", disabled: true}`), "auto_repair.conditions[0].type", "such as Ready"},
		{repair(`{type: Ready, status: "FALSE"}`), "auto_repair.conditions[0].timeout", "such as 5m"},
		{repair(`{type: Ready, timeout: 1s}`), "auto_repair.conditions[0].status", "use TRUE, FALSE or UNKNOWN"},
		{repair(`{type: NodeReady, status: "TRUE", timeout: 1s}`), "auto_repair.conditions[0].status", "every working node"},
		{repair(`{type: Ready, disabled: true, action: RESTART}`), "auto_repair.conditions[0].action", "remove action"},
		{repair(`{type: Ready, disabled: true}, {type: NodeReady, status: UNKNOWN, timeout: 1s}`), "auto_repair.conditions[1]", "keep one"},

		{`maintenance: {window: {}}`, "maintenance.window.start_time", `"22:30"`},
		{`maintenance: {window: {start_time: "01:00", time_zone: Local}}`, "maintenance.window.time_zone", "Europe/Amsterdam"},
		{`fixed_node_count: 1, maintenance: {policy: MIGRATE_WITHIN_NODE_GROUP}`, "maintenance.policy", "2 or more"},

		{`project: ML`, "project", "lower-case"},
		{`share_settings: {}`, "share_settings", "set spec.project"},
		{`project: ml, share_settings: {share_type: SPECIFIC_PROJECTS}`, "share_settings.projects", "list the namespaces"},
		{`project: ml, share_settings: {projects: [a]}`, "share_settings.projects", "set share_type"},
		{`project: ml, share_settings: {share_type: SPECIFIC_PROJECTS, projects: ["a'b"]}`, "share_settings.projects[0]", "no namespace"},

		{`template: null`, "template.resources.platform", "`drover catalog`"},
	}
	for _, r := range []rule{
		{`resources: {platform: cpu-z9}`, "resources.platform", `use "cpu-e1", "cpu-e2"`},
		{`resources: {preset: 3vcpu}`, "resources.preset", `use "2vcpu-8gb"`},
		{`resources: {platform: gpu-h100-sxm}`, "resources.preset", `a preset is required; use "1gpu-16vcpu-200gb" or`},
		{`os: plan9`, "os", `use "ubuntu22.04" or "ubuntu24.04"`},
		{`gpu_settings: {drivers_preset: cuda12}`, "gpu_settings.drivers_preset", "use none"},
		{`boot_disk: {size_mebibytes: 65535}`, "boot_disk", "64 or more"},
		{`boot_disk: {size_bytes: 0}`, "boot_disk", "64 or more"},
		{`boot_disk: {size_gibibytes: -17179869120}`, "boot_disk", "64 or more"},
		{`boot_disk: {size_gibibytes: 17179869248}`, "boot_disk", "check its unit"},
		{`boot_disk: {block_size_bytes: 4000}`, "boot_disk.block_size_bytes", "such as 4096"},
		{`filesystems: [{mount_tag: a, existing_filesystem: {id: fs}}]`, "filesystems[0].attach_mode", "use READ_ONLY or READ_WRITE"},
		{`filesystems: [{attach_mode: READ_ONLY, mount_tag: a}]`, "filesystems[0].existing_filesystem.id", "required"},
		{`filesystems: [{attach_mode: READ_ONLY, existing_filesystem: {id: fs}}]`, "filesystems[0].mount_tag", "use 1 to 37"},
		{`filesystems: [` + filesystem + `, ` + filesystem + `]`, "filesystems[1].mount_tag", "give each its own"},
		{`network_interfaces: [{}, {}]`, "network_interfaces", "the limit is 1"},
		{`network_interfaces: [{security_groups: [{}]}]`, "network_interfaces[0].security_groups[0].id", "required"},
		{`metadata: {labels: {"a b": c}}`, `metadata.labels["a b"]`, "not a valid key"},
		{`metadata: {labels: {a: "-"}}`, `metadata.labels["a"]`, "not a valid value"},
		{`metadata: {labels: {drover.dev/revision: x}}`, `metadata.labels["drover.dev/revision"]`, "use another domain"},
		{`metadata: {labels: {` + many(101, "k%d: v") + `}}`, "metadata.labels", "the limit is 100"},
		{`taints: [` + many(101, "{key: k%d, effect: NO_EXECUTE}") + `]`, "taints", "the limit is 100"},
		{`taints: [{key: a}]`, "taints[0].effect", "use NO_SCHEDULE"},
		{`taints: [{key: a, effect: 7}]`, "taints[0].effect", "not one of its values"},
		{`taints: [{effect: NO_EXECUTE}]`, "taints[0].key", "not a valid key"},
		{`taints: [{key: a, effect: NO_EXECUTE}], startup_taints: [{key: a, value: b, effect: NO_EXECUTE}]`, "startup_taints[0]", "keep one"},
		{`max_pods: 7`, "max_pods", "use 8 to 256"},
		{`max_pods: 257`, "max_pods", "use 8 to 256"},
		{`ready_resources: [""]`, "ready_resources[0]", "such as nvidia.com/gpu"},
		{`service_account_id: "a\nb"`, "service_account_id", "use up to 128"},
		{`nvlink: {}`, "nvlink.nvl_instance_group_id", "required"},
		{`reservation_policy: {policy: FORBID, reservation_ids: [r]}`, "reservation_policy.reservation_ids", "use AUTO or STRICT"},
		{`local_disks: {passthrough_group: {requested: true}, config: {none: false}}`, "local_disks.config", "`none: true` or"},
		{`local_disks: {passthrough_group: {requested: true}, config: {kubelet_ephemeral: false}}`, "local_disks.config", "`none: true` or"},
		{`local_disks: {config: {kubelet_ephemeral: true}}`, "local_disks.config", "set local_disks.passthrough_group.requested"},
	} {
		rules = append(rules, rule{template(r.patch), "template." + r.field, r.wayOut})
	}
	existing := create(t)
	for _, r := range rules {
		t.Run(fmt.Sprintf("%.70s", r.patch), func(t *testing.T) {
			_, err := newCluster().Create(groupID, "web", nil, spec(t, r.patch))
			requireProblem(t, err, "spec."+r.field, r.wayOut)
			_, err = newCluster().Update(existing.Group, nil, spec(t, r.patch))
			requireProblem(t, err, "spec."+r.field, r.wayOut)
		})
	}
}

func TestValuesAtTheLimitsAreAdmitted(t *testing.T) {
	for _, patch := range []string{
		`version: "1.30"`, `version: "1.31-nebius-node.13"`, `fixed_node_count: 0`, `fixed_node_count: 5000`,
		`strategy: {max_surge: {count: 0}, max_unavailable: {percent: 1}, drain_timeout: 0s}`,
		`strategy: {max_surge: {percent: 100}, startup_timeout: 31536000s}`,
		`auto_repair: {}, maintenance: {}`, `description: ` + strings.Repeat("é", 4096),
		template(`max_pods: 8, boot_disk: {size_bytes: 68719476736}`), template(`max_pods: 256`), template(nvlink),
		template(`metadata: {labels: {` + many(100, `k%d: ""`) + `}}, taints: [` + many(100, "{key: k%d, effect: NO_EXECUTE}") + `]`),
		template(`taints: [{key: a, effect: NO_EXECUTE}, {key: a, effect: NO_SCHEDULE}]`),
	} {
		_, err := newCluster().Create(groupID, "web", nil, spec(t, patch))
		require.NoError(t, err, patch)
	}
}

func TestNamesAndLabelsOfTheGroup(t *testing.T) {
	refusal := func(name string, labels map[string]string) error {
		_, err := newCluster().Create(groupID, name, labels, spec(t))
		return err
	}
	for _, name := range []string{"a", "A_b.c-9", strings.Repeat("n", 63)} {
		require.NoError(t, refusal(name, map[string]string{"any text": ""}))
	}
	for _, name := range []string{"", "-a", "a.", "a b", "a\n", "é", strings.Repeat("n", 64)} {
		requireProblem(t, refusal(name, nil), "metadata.name", "use 1 to 63")
	}
	requireProblem(t, refusal("web", map[string]string{"": "v"}), "metadata.labels", "use 1 to 256")
	requireProblem(t, refusal("web", map[string]string{"k": strings.Repeat("v", 257)}), `metadata.labels["k"]`, "shorten it")
}

func TestWhatIsTooLargeOrFromANewerClientIsRefused(t *testing.T) {
	_, err := newCluster().Create(groupID, "web", nil, spec(t, template("os: "+strings.Repeat("x", 200<<10))))
	requireProblem(t, err, "spec", "shorten it")

	newer := spec(t)
	newer.GetTemplate().ProtoReflect().SetUnknown([]byte{0xf8, 0x07, 1})
	_, err = newCluster().Create(groupID, "web", nil, newer)
	requireProblem(t, err, "spec.template", "leave that out")
}

func TestAllProblemsAreReportedAtOnce(t *testing.T) {
	_, err := newCluster().Create(groupID, "web", nil, spec(t, "fixed_node_count: -1", template("max_pods: 1, os: plan9")))
	require.EqualError(t, err, `spec.fixed_node_count: -1 is out of range; use 0 to 5000
spec.template.max_pods: 1 is out of range; use 8 to 256
spec.template.os: cpu-e2 has no "plan9" image for Kubernetes 1.33; use "ubuntu22.04" or "ubuntu24.04"`)
}

func TestAMistakeIsReportedWhileTheClusterIsAway(t *testing.T) {
	cluster, away := newCluster(), errors.New("away")
	cluster.ControlPlane = func() (string, error) { return "", away }
	_, err := cluster.Create(groupID, "web", nil, spec(t))
	require.ErrorIs(t, err, away)
	_, err = cluster.Create(groupID, "web", nil, spec(t, template("max_pods: 1")))
	requireProblem(t, err, "spec.template.max_pods", "use 8 to 256")
}

func TestAFieldThatTheProviderDoesNotHonourIsRefused(t *testing.T) {
	cluster := newCluster()
	cluster.Traits = provider.Traits{Name: "bare"}
	for patch, field := range map[string]string{
		"zone: north":               "spec.zone",
		template("preemptible: {}"): "spec.template.preemptible",
		template("network_interfaces: [{public_ip_address: {}}]"): "spec.template.network_interfaces",
		template("cloud_init_user_data: secret-1"):                admission.FieldUserData,
	} {
		_, err := cluster.Create(groupID, "web", nil, spec(t, patch))
		requireProblem(t, err, field, "bare, does not honour")
	}
	createIn(t, cluster, template("max_pods: 50, os: ubuntu24.04, boot_disk: {}, gpu_cluster: {}, network_interfaces: [{}]"))

	cluster.Traits.Honours = []string{"boot_disk.size_bytes", "boot_disk.size_gibibytes"}
	createIn(t, cluster, template("boot_disk: {size_gibibytes: 100}"))
	_, err := cluster.Create(groupID, "web", nil, spec(t, template("boot_disk: {size_gibibytes: 100, type: NETWORK_SSD}")))
	requireProblem(t, err, "spec.template.boot_disk.type", "bare, does not honour boot_disk.type")
}

func TestUserDataNeedsAKeyAndIsNeverQuoted(t *testing.T) {
	public, err := ssh.NewPublicKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public())
	require.NoError(t, err)
	key := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public)))
	for _, text := range []string{
		"#cloud-config\r\nssh_authorized_keys:\r\n  - " + key + "\r\n", `{"ssh_authorized_keys":["` + key + ` me@host"]}`,
		"AAAAA " + key, key + strings.Repeat(" ", 32<<10-len(key)),
	} {
		require.Empty(t, admission.ValidateUserData(text))
	}
	for text, wayOut := range map[string]string{
		"hunter2": "ssh_authorized_keys", "hunter2 " + key[:len(key)-4]: "ssh_authorized_keys", "hunter2 " + key + strings.Repeat(" ", 32<<10): "shorten it",
	} {
		problems := admission.ValidateUserData(text)
		requireProblem(t, problems, admission.FieldUserData, wayOut)
		require.NotContains(t, problems.Error(), "hunter2")
	}
}

func TestAnNVLinkGroupCannotResize(t *testing.T) {
	g := create(t, template(nvlink))
	_, err := g.cluster.Scale(g.Group, 3)
	requireProblem(t, err, "spec.fixed_node_count", "keep it at 2")
}

func TestAUserIsWarnedOnceOfWhatWillNotHappen(t *testing.T) {
	label, taint := template("metadata: {labels: {node.k8s.io/a: b}}"), template("taints: [{key: evict, effect: NO_EXECUTE}]")
	const inPlace = "strategy: {metadata_updates: IN_PLACE}"
	g := create(t, label)
	require.Regexp(t, "^label node.k8s.io/a is not put on nodes", g.CurrentOperation.GetWarnings()[0])
	require.Empty(t, g.Metadata.Labels)
	require.Empty(t, g.apply(label, taint).GetWarnings())
	require.Regexp(t, "^NO_EXECUTE taint evict is not added in place", g.apply(label, taint, inPlace).GetWarnings()[0])
	require.Empty(t, g.apply(label, taint, inPlace, "description: again").GetWarnings())
}

func TestAnOversizedSpecIsRefusedBeforeItIsCopied(t *testing.T) {
	const taints = 20_000
	cluster, large := newCluster(), spec(t)
	for range taints {
		large.Template.Taints = append(large.Template.Taints, &v1.NodeTaint{Key: "example.com/key"})
	}
	var err error
	allocations := testing.AllocsPerRun(1, func() { _, err = cluster.Create(groupID, "web", nil, large) })
	requireProblem(t, err, "spec", "the limit is 192; shorten it")
	require.Less(t, allocations, float64(taints/10))
	requireProblem(t, admission.ValidateSize(large), "spec", "the limit is 192; shorten it")

	small := spec(t)
	small.Template.CloudInitUserData = strings.Repeat("x", 200<<10)
	require.Empty(t, admission.ValidateSize(small), "user data has a limit of its own")
}
