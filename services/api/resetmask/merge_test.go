package resetmask_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/services/api/resetmask"
)

// update is a case, with its messages in protobuf's text format.
type update struct{ current, request, mask, want string }

func (u update) check(t *testing.T, kind proto.Message, option func(resetmask.Mask) resetmask.Mask) {
	t.Helper()
	read := func(text string) proto.Message {
		message := kind.ProtoReflect().New().Interface()
		require.NoError(t, prototext.Unmarshal([]byte(text), message))
		return message
	}
	current := read(u.current)
	resetmask.Merge(current, read(u.request), option(parse(t, u.mask)))
	requireSame(t, read(u.want), current)
}

func asWritten(mask resetmask.Mask) resetmask.Mask { return mask }

func parse(t require.TestingT, text string) resetmask.Mask {
	mask, err := resetmask.Parse(text)
	require.NoError(t, err)
	return mask
}

func requireSame(t require.TestingT, want, got proto.Message) {
	if !proto.Equal(want, got) {
		require.Fail(t, "the messages differ", cmp.Diff(want, got, protocmp.Transform()))
	}
}

func TestMergeFollowsTheRulesOfUpdate(t *testing.T) {
	const (
		sizes  = `autoscaling {min_node_count: 1 max_node_count: 5}`
		taints = `template {taints {key: "a" value: "1"} taints {key: "b" value: "2"}}`
		labels = `template {metadata {labels {key: "a" value: "1"} labels {key: "b" value: "2"}}}`
	)
	for name, u := range map[string]update{
		"a value replaces, and the rest stays":    {`version: "1" zone: "z"`, `version: "2"`, ``, `version: "2" zone: "z"`},
		"a named field that is absent is cleared": {`version: "1" zone: "z"`, ``, `version`, `zone: "z"`},
		"a named field takes its value":           {`version: "1"`, `version: "2"`, `version`, `version: "2"`},
		"a oneof's member counts at zero":         {`fixed_node_count: 3`, `fixed_node_count: 0`, ``, `fixed_node_count: 0`},
		"a named member at zero stays present":    {sizes, `fixed_node_count: 0`, `fixed_node_count,autoscaling`, `fixed_node_count: 0`},
		"an empty member displaces the other":     {`fixed_node_count: 3`, `autoscaling {}`, ``, `autoscaling {}`},
		"naming the other member clears nothing":  {sizes, ``, `fixed_node_count`, sizes},
		"a oneof's name names its members":        {sizes, ``, `size`, ``},
		"a path ends at a oneof":                  {sizes, `autoscaling {}`, `size.min_node_count`, sizes},
		"a named message that is there stays":     {sizes, `autoscaling {}`, `autoscaling`, sizes},
		"a path into a message that is there":     {sizes, `autoscaling {}`, `autoscaling.min_node_count`, `autoscaling {max_node_count: 5}`},
		"a path into an absent message":           {sizes, ``, `autoscaling.min_node_count`, ``},
		"an empty message is a value":             {`template {}`, `template {preemptible {}}`, ``, `template {preemptible {}}`},
		"a wildcard is one level":                 {sizes + ` zone: "z"`, `autoscaling {}`, `*`, sizes},
		"a name and a wildcard add up":            {sizes, `autoscaling {}`, `*.min_node_count,autoscaling.max_node_count`, `autoscaling {}`},
		"JSON names work":                         {sizes, `autoscaling {}`, `autoscaling.minNodeCount`, `autoscaling {max_node_count: 5}`},
		"unknown names match nothing":             {taints, `template {}`, `future.*,template.(future,7)`, taints},

		"a shorter list merges its elements": {taints, `template {taints {key: "c"}}`, ``, `template {taints {key: "c" value: "1"}}`},
		"a longer list adds elements":        {`template {taints {key: "a" value: "1"}}`, `template {taints {} taints {key: "b" value: "2"}}`, ``, taints},
		"an index names one element":         {taints, `template {taints {} taints {}}`, `template.taints.1.value`, `template {taints {key: "a" value: "1"} taints {key: "b"}}`},
		"a wildcard names every element":     {taints, `template {taints {} taints {}}`, `template.taints.*.value`, `template {taints {key: "a"} taints {key: "b"}}`},
		"an empty list stays unless named":   {taints, `template {}`, ``, taints},
		"a named empty list is cleared":      {taints, `template {}`, `template.taints`, `template {}`},
		"a path into an empty list":          {taints, `template {}`, `template.taints.0.value`, `template {}`},
		"a list of text is replaced":         {`template {ready_resources: ["a", "b"]}`, `template {ready_resources: [""]}`, ``, `template {ready_resources: [""]}`},
		"a map sets the keys":                {labels, `template {metadata {labels {key: "b"}}}`, ``, `template {metadata {labels {key: "b"}}}`},
		"a named empty map is cleared":       {labels, `template {metadata {}}`, `template.metadata.labels`, `template {metadata {}}`},

		"a duration is one value":        {`strategy {drain_timeout {seconds: 1 nanos: 5}}`, `strategy {drain_timeout {seconds: 300}}`, ``, `strategy {drain_timeout {seconds: 300}}`},
		"a duration of zero is a value":  {`strategy {drain_timeout {seconds: 1}}`, `strategy {drain_timeout {}}`, ``, `strategy {drain_timeout {}}`},
		"naming nanos keeps the seconds": {`strategy {drain_timeout {seconds: 1}}`, `strategy {drain_timeout {seconds: 1}}`, `strategy.drain_timeout.nanos`, `strategy {drain_timeout {seconds: 1}}`},
		"own fields go like any other":   {`strategy {min_ready {seconds: 9}} zone: "z"`, ``, `*`, ``},
	} {
		t.Run(name, func(t *testing.T) { u.check(t, &v1.NodeGroupSpec{}, asWritten) })
	}
}

func TestOwnFieldsAreSparedUnlessSpelled(t *testing.T) {
	const (
		own  = `strategy {min_ready {seconds: 9}}`
		both = `strategy {min_ready {seconds: 9} max_surge {count: 2}}`
	)
	for name, u := range map[string]update{
		"with their message":             {both, ``, `strategy`, own},
		"with a path into their message": {both, ``, `strategy.max_surge`, own},
		"from a wildcard":                {both + ` zone: "z" version: "1"`, `strategy {}`, `*.*`, own + ` zone: "z"`},
		"with all that they hold":        {`maintenance {policy: RESTART_IN_PLACE}`, ``, `*.policy`, `maintenance {policy: RESTART_IN_PLACE}`},
		"but an emptied message goes":    {`strategy {max_surge {count: 2}} template {resources {platform: "p"}}`, ``, `*`, ``},
		"but not when spelled":           {both, `strategy {}`, `strategy.min_ready`, `strategy {max_surge {count: 2}}`},
		"nor when spelled and absent":    {both + ` maintenance {policy: RESTART_IN_PLACE}`, ``, `strategy.min_ready,maintenance`, ``},
		"and they can be set":            {own, `zone: "z"`, `*`, own + ` zone: "z"`},
	} {
		t.Run(name, func(t *testing.T) { u.check(t, &v1.NodeGroupSpec{}, resetmask.Mask.KeepingDroverFields) })
	}
}

func TestATimeIsOneValue(t *testing.T) {
	update{`created_at {seconds: 1 nanos: 5}`, `created_at {seconds: 2}`, ``, `created_at {seconds: 2}`}.check(t, &v1.ResourceMetadata{}, asWritten)
}

func TestAMapsMessagesMergeByKey(t *testing.T) {
	update{
		current: `request_headers [{key: "a.b" value {values: "1"}}, {key: "c" value {values: "2"}}, {key: "d" value {values: "3"}}]`,
		request: `request_headers [{key: "a.b" value {}}, {key: "c" value {}}, {key: "e" value {values: "4"}}]`,
		mask:    `request_headers."a.b".values`,
		want:    `request_headers [{key: "a.b" value {}}, {key: "c" value {values: "2"}}, {key: "e" value {values: "4"}}]`,
	}.check(t, &v1.Operation{}, asWritten)
}

func TestFieldsThatTheSchemaLacksStayVisible(t *testing.T) {
	request := &v1.NodeGroupSpec{Template: &v1.NodeTemplate{}}
	request.Template.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	current := &v1.NodeGroupSpec{Template: &v1.NodeTemplate{}}
	resetmask.Merge(current, request, resetmask.Mask{})
	requireSame(t, request, current)
}
