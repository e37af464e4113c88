package aws_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/config/protofile"
	"github.com/drover-project/drover/internal/providers/aws"
	"github.com/drover-project/drover/internal/rules/admission"
	"github.com/drover-project/drover/internal/testing/configtest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// example returns one of the page's YAML blocks.
func example(t *testing.T, i int) string {
	page, err := os.ReadFile("../../../docs/provider-aws.md")
	require.NoError(t, err)
	block, _, _ := strings.Cut(strings.Split(string(page), "```yaml\n")[1+i], "```")
	return block
}

func TestEachBrokenRuleOfAWSGetsOneProblem(t *testing.T) {
	valid := configtest.Head + example(t, 0)
	configtest.MustLoad(t, valid)
	const profile, catalog, arm = "instance_profile: prod-nodes", "    catalog:\n", "id: ami-0123456789abcdef1"
	configtest.MustLoad(t, configtest.Edit(valid, arm, arm+", platforms: [m7g.*, c7g.large]"))
	for _, c := range []struct{ old, new, want string }{
		{"region: eu-west-1", "region: Ireland", `aws.region: "Ireland" is not valid`},
		{"zone: eu-west-1b", "zone: us-east-1b", "subnets[1].zone: it is no zone of eu-west-1"},
		{"zone: eu-west-1b", "zone: euw1-az2", `subnets[1].zone: "euw1-az2" is not valid`},
		{"zone: eu-west-1b", "zone: eu-west-1a", "subnets[1].zone: it is the same as"},
		{"subnet-0123456789abcdef1", "subnet-0123456789abcdef0", "subnets[1].id: it is the same as"},
		{"[sg-0123456789abcdef0]", "[nodes]", `security_groups[0]: "nodes" is not valid`},
		{profile, `instance_profile: "arn:aws:iam::123456789012:role/nodes"`, "and not its role's"},
		{profile, "metadata_hop_limit: 0", "metadata_hop_limit: 0 is out of range"},
		{profile, "queue_url: drover-prod", "aws.queue_url: it starts with none of"},
		{"kubernetes.io/cluster/prod", "drover-group", "are reserved"},
		{catalog, "    defaults: {subnet_id: subnet-0123abcd}\n" + catalog, "defaults.subnet_id: aws takes each zone's subnet"},
		{catalog, "    defaults: {boot_disk: {type: NETWORK_SSD_IO_M3}}\n" + catalog, "EBS has no such boot disk"},
		{catalog, catalog + "      platforms: [{name: m7i, presets: [{name: a, vcpus: 1, memory_gibibytes: 1}, {name: b, vcpus: 2, memory_gibibytes: 2}]}]\n", "keep one preset"},
		{arm, "id: ubuntu", `images[1].id: "ubuntu" is not valid`},
		{arm, arm + `, platforms: ["m7g.[a-z]"]`, "in which * stands for any text"},
	} {
		t.Run(c.want, func(t *testing.T) {
			problems := configtest.ProblemsOf(t, configtest.Edit(valid, c.old, c.new))
			require.Len(t, problems, 1)
			assert.Contains(t, problems.Error(), c.want)
		})
	}
}

func TestTheAPIRefusesWhatNoInstanceCouldHave(t *testing.T) {
	for field, want := range map[string]string{
		"os: ubuntu24.04": "",
		"boot_disk: {size_gibibytes: 80, type: NETWORK_HDD}": "",
		"boot_disk: {type: NETWORK_SSD_NON_REPLICATED}":      "spec.template.boot_disk.type",
		"boot_disk: {block_size_bytes: 4096}":                "spec.template.boot_disk.block_size_bytes",
		"network_interfaces: [{subnet_id: subnet-0123abcd}]": "spec.template.network_interfaces[0].subnet_id",
		"reservation_policy: {policy: STRICT}":               "spec.template.reservation_policy",
	} {
		groups, err := protofile.Read[*v1.NodeGroup]("group", strings.NewReader(example(t, 1)+"    "+field))
		require.NoError(t, err)
		var refused []string
		for _, problem := range admission.Validate("web", nil, groups[0].Message.GetSpec(), aws.Traits) {
			refused = append(refused, problem.Field)
		}
		assert.Equal(t, want, strings.Join(refused, " "), field)
	}
}
