package protofile_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/testing/seeded"
)

func TestSpellingsOfOneValueAreEqual(t *testing.T) {
	for _, c := range []struct {
		file, want string
		spellings  []string
	}{
		{"spec: {fixed_node_count: %s}", "spec {fixed_node_count: 1000}", []string{"1000", `"1000"`, "+1000", "1000.0", "1_000", "' 1000 '"}},
		{"spec: {%s: 2}", "spec {fixed_node_count: 2}", []string{"fixedNodeCount", "FixedNodeCount", "fixed-node-count", `"fixed_node_count"`}},
		{"spec: {strategy: {max_surge: %s}}", "spec {strategy {max_surge {count: 3}}}", []string{"3", `"3"`, "{count: 3}", `{count: "3", percent: null}`}},
		{"spec: {strategy: {max_surge: %s}}", "spec {strategy {max_surge {percent: 25}}}", []string{"25%", `"25%"`, "25 %", "{percent: 25}"}},
		{"spec: {strategy: {min_ready: %s}}", "spec {strategy {min_ready {seconds: 129600}}}", []string{"1d12h", "1.5d", "36h", "129600s", "1d 12h", "36 h"}},
		{"spec: {strategy: {min_ready: %s}}", "spec {strategy {min_ready {nanos: 1500}}}", []string{"1500ns", "1.5us", "1.5µs", "1.5μs", ".0015ms"}},
		{"spec: {strategy: {min_ready: %s}}", "spec {strategy {min_ready {}}}", []string{"0", `"0"`, "0s", "0.0"}},
		{"spec: {strategy: {min_ready: %s}}", "spec {strategy {min_ready {seconds: -1 nanos: -500000000}}}", []string{"-1.5s", "-1s500ms"}},
		{"spec: {strategy: {min_ready: %s}}", "spec {strategy {}}", []string{"null", "~", ""}},
		{
			"spec: {template: {taints: [{effect: %s}]}}", "spec {template {taints {effect: NO_SCHEDULE}}}",
			[]string{"NO_SCHEDULE", "NoSchedule", "no_schedule", "no-schedule", "No Schedule", "2"},
		},
		{"spec: {auto_repair: {conditions: [{status: %s}]}}", "spec {auto_repair {conditions {status: FALSE}}}", []string{"False", "false", `"FALSE"`}},
		{"spec: {auto_repair: {conditions: [{disabled: %s}]}}", "spec {auto_repair {conditions {disabled: true}}}", []string{"true", `"true"`, "True", "yes", "ON"}},
		{"spec: {template: {preemptible: %s}}", "spec {template {preemptible {}}}", []string{"{}", "true", `"true"`, "yes"}},
		{"spec: {template: {preemptible: %s}}", "spec {template {}}", []string{"false", "no", "null", "~"}},
		{"spec: {template: {filesystems: [{%s: d}]}}", `spec {template {filesystems {mount_tag: "d"}}}`, []string{"mountTag", "device_name", "deviceName"}},
		{
			"metadata: {created_at: %s}", "metadata {created_at {seconds: 86400}}",
			[]string{"1970-01-02T00:00:00Z", "1970-01-02T02:00:00+02:00", "1970-01-02T02:00:00+0200", "1970-01-02 00:00:00+00:00", "1970-01-02t00:00:00", "1970-01-02"},
		},
	} {
		for _, spelling := range c.spellings {
			text := fmt.Sprintf(c.file, spelling)
			t.Run(text, func(t *testing.T) { requireGroup(t, c.want, text) })
		}
	}
}

func TestTextStaysAsTyped(t *testing.T) {
	for _, typed := range []string{"1.30", "true", "No", "8", "010", "1e3", "0x1F", "2026-03-02", "12:30", ".inf", "it’s “so”"} {
		labels := groupsOf(t, under("metadata.labels", typed+": "+typed))[0].GetMetadata().GetLabels()
		assert.Equal(t, map[string]string{typed: typed}, labels)
	}
	requireGroup(t, `spec {version: "1.30" zone: "null" description: "“so”"}`, `{"spec": {"version": 1.30, "zone": "null", "description": "“so”"}}`)
}

func TestAmbiguousAndMalformedValuesAreRefused(t *testing.T) {
	for _, c := range []struct {
		path, field, want string
		values            []string
	}{
		{"spec", "fixed_node_count", "octal or decimal", []string{"010", `"08"`}},
		{"spec", "fixed_node_count", "not a plain whole number", []string{"1e3", "1.5", "1.000", "1,000", "0x10", "128Gi", "true", `""`, "1_0"}},
		{"spec", "fixed_node_count", "out of range", []string{"9223372036854775808"}},
		{"spec.strategy", "max_surge", "as in 3 or 25%", []string{"0.25", "12.5%", "all", "[3]"}},
		{"spec.strategy", "min_ready", "needs a unit", []string{"30", `"30"`, "0.5", "-1"}},
		{"spec.strategy", "min_ready", "is not a duration", []string{"15min", "1M", "1h30", "1:30", "PT5M", "h", "1h-5m", `""`}},
		{"spec.strategy", "min_ready", "check its unit", []string{"99999999d", "99999999999999999999999s"}},
		{"spec.strategy", "on_failure", "use HALT or ROLL_BACK", []string{"stop", "7", "[HALT]"}},
		{"spec.template", "preemptible", "write {} to turn it on", []string{"", "# yes", "spot", "[]"}},
		{"spec.template.local_disks.config", "none", "neither true nor false", []string{"1", "maybe"}},
		{"metadata", "created_at", "is not a time", []string{"yesterday", "01/02/2026", "0000-01-01"}},
		{"spec", "version", "typographic quotes", []string{"“1.31”", "‘1.31’", "„1.31“"}},
		{"spec", "zone", "as a tag", []string{"!Ref zone", "!important", "!!binary YQ=="}},
		{"spec", "zone", "it takes a single value", []string{"[a]", "{{ .Values.zone }}"}},
		{"spec.template", "taints", "it takes a list", []string{"{key: a}", "a=b:NoSchedule"}},
		{"spec.template", "resources", "from among platform and preset", []string{"cpu-e2", "[a]"}},
		{"metadata", "labels", "write each as `key: value`", []string{"[a=b]", "a=b", "{[a]: b}"}},
	} {
		for _, value := range c.values {
			t.Run(c.field+": "+value, func(t *testing.T) {
				_, problems := problemsOf(t, under(c.path, c.field+": "+value))
				require.Len(t, problems, 1)
				assert.Equal(t, c.path+"."+c.field, problems[0].Field)
				assert.Contains(t, problems[0].Message, c.want)
			})
		}
	}
}

func TestDurationsAgreeWithGo(t *testing.T) {
	seeded.Check(t, 500, func(t *rapid.T) {
		want := time.Duration(rapid.Int64().Draw(t, "nanoseconds"))
		group := groupsOf(t, under("spec.strategy", "min_ready: "+want.String()))[0]
		require.Equal(t, want, group.GetSpec().GetStrategy().GetMinReady().AsDuration())
	})
}
