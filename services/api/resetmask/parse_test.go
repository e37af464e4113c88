package resetmask_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/services/api/resetmask"
)

var spellings = map[string]string{
	``:                 " \t\r\n",
	`a`:                `a,a,a.(),()`,
	`a.b`:              ` "a" . "\u0062" `,
	`a.b,a.c.d`:        `a.(b,c.d)`,
	`a.b.e,a.c.d.e`:    `a.(b,c.d).e`,
	`a.c,a.d,b.c,b.d`:  `((a),b).(c,d)`,
	`a.*.c,a.0.c`:      `a.(*,0).c`,
	`a.c,b.c,a.c.d`:    `(a,b).c,a.c.d`,
	`a."x\"),\\*.y".b`: `a.("x\u0022),\u005c*.y".b)`,
}

var refusals = map[string]string{
	`a,`:      `ends where it needs a name`,
	`a..b`:    `has ".b" at byte 3, where it needs a name`,
	`a b`:     `has "b" at byte 3, where it needs "." or ","`,
	`a[0]`:    `has "[0]" at byte 2`,
	`a.(b`:    `ends where it needs ".", "," or ")"`,
	`a)`:      `has ")" at byte 2`,
	`a."b`:    `needs a whole JSON string`,
	`a."\q"`:  `needs a whole JSON string`,
	"\x1b[2J": `has "\x1b[2J" at byte 1`,

	strings.Repeat("a", 16<<10+1):          "the limit is 16384",
	strings.Repeat("(", 33) + "a":          "more than 32 parentheses",
	strings.Repeat("a.", 32) + "a":         "a path of more than 32 names",
	strings.Repeat("(a,b).", 30) + "c":     "expands to more than 4096",
	strings.Repeat("((),()).", 2000) + "c": "expands to more than 4096",
}

func TestSpellingsOfOneMaskAreEqual(t *testing.T) {
	for plain, other := range spellings {
		assert.Equal(t, parse(t, plain), parse(t, other), other)
	}
	assert.NotEqual(t, parse(t, `*`), parse(t, `"*"`))
}

func TestABadMaskIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range refusals {
		_, err := resetmask.Parse(text)
		assert.ErrorContains(t, err, cause, "%.40s", text)
	}
}

func TestAMaskAtTheLimitsIsAccepted(t *testing.T) {
	parse(t, strings.Repeat("a", 16<<10))
	parse(t, strings.Repeat("(", 32)+"a"+strings.Repeat(")", 32))
	parse(t, strings.Repeat("a.", 31)+"a")
	parse(t, strings.Repeat("a,", 4095)+"a")
}

func FuzzAMaskIsRefusedOrHarmless(f *testing.F) {
	for _, text := range spellings {
		f.Add(text)
	}
	for text := range refusals {
		f.Add(text)
	}
	f.Add(`metadata.labels,spec.(size,strategy,template.(taints.*.(key,value),metadata.labels."a/b"))`)
	group := &v1.NodeGroup{Spec: &v1.NodeGroupSpec{
		Size:     &v1.NodeGroupSpec_FixedNodeCount{},
		Strategy: &v1.NodeGroupDeploymentStrategy{OnFailure: v1.Failure_ROLL_BACK},
		Template: &v1.NodeTemplate{
			Taints:   []*v1.NodeTaint{{Key: "a"}, {Value: "b"}},
			Metadata: &v1.NodeMetadataTemplate{Labels: map[string]string{"a/b": ""}},
		},
	}}
	f.Fuzz(func(t *testing.T, text string) {
		mask, err := resetmask.Parse(text)
		if err != nil {
			require.Less(t, len(err.Error()), 400)
			require.NotContains(t, err.Error(), "\x1b")
			return
		}
		current := proto.CloneOf(group)
		resetmask.Merge(current, group, mask)
		requireSame(t, group, current)

		resetmask.Merge(current, &v1.NodeGroup{}, mask.KeepingDroverFields())
		if !strings.ContainsAny(text, `fF\`) {
			require.Equal(t, v1.Failure_ROLL_BACK, current.GetSpec().GetStrategy().GetOnFailure())
		}
	})
}
