package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// Check looks up all that the configuration names, and has EC2 try a launch without making it.
func (p *Provider) Check(ctx context.Context) error {
	vpc, err := p.checkSubnets(ctx)
	if err != nil {
		return err
	}
	problems := []error{p.checkSecurityGroups(ctx, vpc)}
	if key, err := p.clusterTag(ctx, p.Config.GetSecurityGroups()); err == nil && key == "" && p.HasCloudController {
		problems = append(problems, errors.New("the cloud controller would keep new nodes out of its load balancers; add its tag "+clusterTagPrefix+"ID to tags"))
	}
	if url := p.Config.GetQueueUrl(); url != "" {
		if _, err := p.getQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: &url, AttributeNames: []sqstypes.QueueAttributeName{sqstypes.QueueAttributeNameQueueArn}}); err != nil {
			problems = append(problems, fmt.Errorf("%w; check queue_url", err))
		}
	}
	var seen []string
	for _, image := range p.Images {
		if !slices.Contains(seen, image.GetId()) {
			seen = append(seen, image.GetId())
			problems = append(problems, p.tryLaunch(ctx, image))
		}
	}
	return errors.Join(problems...)
}

// checkSubnets returns the VPC of the first.
func (p *Provider) checkSubnets(ctx context.Context) (vpc string, _ error) {
	var problems []error
	for _, configured := range p.Config.GetSubnets() {
		switch found, err := p.subnet(ctx, configured.GetId()); {
		case err != nil:
			return "", err
		case found == nil:
			problems = append(problems, fmt.Errorf("%s has no subnet %s; check subnets, the region and the credentials", p.Config.GetRegion(), configured.GetId()))
		case *found.AvailabilityZone != configured.GetZone():
			problems = append(problems, fmt.Errorf("%s is in %s, and not in %s; correct subnets", configured.GetId(), *found.AvailabilityZone, configured.GetZone()))
		case vpc == "":
			vpc = *found.VpcId
		case vpc != *found.VpcId:
			problems = append(problems, fmt.Errorf("%s is in %s, and the first subnet in %s; use subnets of one VPC", configured.GetId(), *found.VpcId, vpc))
		}
	}
	return vpc, errors.Join(problems...)
}

func (p *Provider) checkSecurityGroups(ctx context.Context, vpc string) error {
	ids := p.Config.GetSecurityGroups()
	if len(ids) == 0 {
		return nil
	}
	found, err := p.describeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{Filters: []types.Filter{filter("group-id", ids...), filter("vpc-id", vpc)}})
	if err != nil {
		return err
	}
	var problems []error
	for _, id := range ids {
		if !slices.ContainsFunc(found.SecurityGroups, func(group types.SecurityGroup) bool { return awssdk.ToString(group.GroupId) == id }) {
			problems = append(problems, fmt.Errorf("%s has no security group %s; correct security_groups", vpc, id))
		}
	}
	return errors.Join(problems...)
}

// tryLaunch checks the image, and that the role may launch it, tag it and pass it the instance profile.
func (p *Provider) tryLaunch(ctx context.Context, image *v1.Image) error {
	found, err := p.image(ctx, image.GetId())
	if err != nil {
		return err
	} else if found == nil {
		return fmt.Errorf("%s has no image %s; correct it in the catalog", p.Config.GetRegion(), image.GetId())
	}
	instanceType := types.InstanceTypeT3Medium
	if found.Architecture == types.ArchitectureValuesArm64 {
		instanceType = types.InstanceTypeT4gMedium
	}
	input, err := p.launchOf(ctx, provider.Request{
		Name: "drover-doctor", Tags: provider.Tags{Installation: p.Installation}, Image: image,
		Template: &v1.NodeTemplate{Resources: &v1.ResourcesSpec{Platform: string(instanceType)}},
	})
	if err != nil {
		return err
	}
	input.DryRun = new(true)
	// The zone may lack the type, which is only an example.
	if _, err = p.runInstances(ctx, input); codeOf(err) == "DryRunOperation" || codeOf(err) == "Unsupported" {
		return nil
	}
	return fmt.Errorf("a dry run with %s as a %s fails: %w", image.GetId(), instanceType, err)
}
