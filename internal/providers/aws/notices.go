package aws

import (
	"context"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover-project/drover/pkg/provider"
)

// notice is the first of an instance's scheduled events.
type notice struct {
	provider.Maintenance

	// needsStop is set if any of them is about the host, which a reboot stays on.
	needsStop bool
}

// notices returns the notice of one instance, or with no id of each in the region that has one, by the instance's id.
func (p *Provider) notices(ctx context.Context, id string) (map[string]notice, error) {
	input := &ec2.DescribeInstanceStatusInput{IncludeAllInstances: new(true), InstanceIds: []string{id}}
	if id == "" {
		var codes []string
		for _, code := range types.EventCode("").Values() {
			codes = append(codes, string(code))
		}
		input.InstanceIds, input.Filters, input.MaxResults = nil, []types.Filter{filter("event.code", codes...)}, new(int32(pageSize))
	}
	notices := map[string]notice{}
	err := eachPage(func(token *string) (*string, error) {
		input.NextToken = token
		page, err := p.describeInstanceStatus(ctx, input)
		if err != nil {
			return nil, err
		}
		for _, status := range page.InstanceStatuses {
			notices[awssdk.ToString(status.InstanceId)] = noticeOf(status.Events)
		}
		return page.NextToken, nil
	})
	return notices, err
}

func noticeOf(events []types.InstanceStatusEvent) (first notice) {
	for _, event := range events {
		// An event that is over stays listed for up to a week, and only its description tells.
		if text := awssdk.ToString(event.Description); strings.HasPrefix(text, "[Completed]") || strings.HasPrefix(text, "[Cancel") {
			continue
		}
		first.needsStop = first.needsStop || event.Code != types.EventCodeInstanceReboot
		if deadline := awssdk.ToTime(event.NotBefore); first.ID == "" || deadline.Before(first.Deadline) {
			first.ID, first.Deadline = awssdk.ToString(event.InstanceEventId), deadline
		}
	}
	return first
}
