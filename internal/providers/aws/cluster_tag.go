package aws

import (
	"context"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

const clusterTagPrefix = "kubernetes.io/cluster/"

// clusterTag returns the key without which AWS's cloud controller keeps an instance out of its load balancers, or "". That
// controller needs it on the nodes' security group too. A subnet may well have another cluster's.
func (p *Provider) clusterTag(ctx context.Context, securityGroups []string) (string, error) {
	for key := range p.Config.GetTags() {
		if strings.HasPrefix(key, clusterTagPrefix) {
			return key, nil
		}
	}
	if len(securityGroups) == 0 {
		return "", nil
	}
	cacheKey := strings.Join(securityGroups, " ")
	if known, ok := p.clusterTags.Load(cacheKey); ok {
		return known.(string), nil
	}
	found, err := p.describeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{Filters: []types.Filter{filter("group-id", securityGroups...)}})
	if err != nil {
		return "", err
	}
	keys := sets.New[string]()
	for _, group := range found.SecurityGroups {
		for _, tag := range group.Tags {
			if key := awssdk.ToString(tag.Key); strings.HasPrefix(key, clusterTagPrefix) {
				keys.Insert(key)
			}
		}
	}
	var only string
	if len(keys) == 1 {
		only, _ = keys.PopAny()
	}
	if len(found.SecurityGroups) == len(securityGroups) {
		p.clusterTags.Store(cacheKey, only)
	}
	return only, nil
}
