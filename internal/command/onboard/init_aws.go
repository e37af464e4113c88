package onboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

type awsFlags struct {
	settings configv1.AwsProvider
	subnets  []string
}

func (f *awsFlags) define(flags *pflag.FlagSet) {
	flags.StringVar(&f.settings.Region, "aws-region", "", "the instances' region (default: that of the cluster's Nodes)")
	flags.StringArrayVar(&f.subnets, "aws-subnet", nil, "a zone's subnet, as `ZONE=ID`; may be repeated")
	flags.StringArrayVar(&f.settings.SecurityGroups, "aws-security-group", nil, "the `id` of a security group of the nodes; may be repeated")
	flags.StringVar(&f.settings.InstanceProfile, "aws-instance-profile", "", "the `name` of the nodes' instance profile")
	flags.StringToStringVar(&f.settings.Tags, "aws-tag", nil, "a tag for each instance, as `KEY=VALUE`; may be repeated")
	flags.StringVar(&f.settings.QueueUrl, "aws-queue-url", "", "the `URL` of the SQS queue of Spot warnings")
	flags.StringVar(&f.settings.Profile, "aws-profile", "", "a profile of the shared AWS configuration")
}

func (d *configDraft) fillAWS(cluster *configv1.Cluster) error {
	settings := &d.flags.aws.settings
	if regions := distinct(d.cluster.nodes, func(node *corev1.Node) string { return node.Labels[corev1.LabelTopologyRegion] }); len(regions) == 1 {
		settings.Region = cmp.Or(settings.GetRegion(), regions[0])
	}
	d.require("provider.aws.region", "aws-region", settings.GetRegion() != "")
	d.require("provider.aws.subnets", "aws-subnet", len(d.flags.aws.subnets) > 0)
	for _, text := range d.flags.aws.subnets {
		zone, id, paired := strings.Cut(text, "=")
		if !paired {
			return fmt.Errorf("--aws-subnet %q names no zone; write it like eu-west-1a=subnet-0123456789abcdef0", text)
		}
		settings.Subnets = append(settings.Subnets, &configv1.AwsSubnet{Zone: zone, Id: id})
	}
	for _, zone := range distinct(d.cluster.workers(), zoneOf) {
		if zone != "" && !hasSubnet(settings, zone) {
			d.warnf("some workers are in %s, which has no subnet, so no node can take their place; add one to provider.aws.subnets", zone)
		}
	}
	if len(settings.GetSecurityGroups()) == 0 {
		d.warnf("new nodes get the VPC's default security group, which may not reach the cluster; put your workers' in provider.aws.security_groups")
	}
	cluster.Provider = &configv1.Provider{Kind: &configv1.Provider_Aws{Aws: settings}}
	return nil
}

func hasSubnet(settings *configv1.AwsProvider, zone string) bool {
	return slices.ContainsFunc(settings.GetSubnets(), func(subnet *configv1.AwsSubnet) bool { return subnet.GetZone() == zone })
}
