package awstest

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (c *Cloud) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
}

// Inject gives one fault to each of the next calls of an action, such as ec2:RunInstances.
func (c *Cloud) Inject(action string, faults ...Fault) {
	c.change(func() { c.faults[action] = append(c.faults[action], faults...) })
}

// Heal drops the faults that an action has left.
func (c *Cloud) Heal(action string) { c.change(func() { delete(c.faults, action) }) }

// Calls counts the tries of an action.
func (c *Cloud) Calls(action string) (count int) {
	c.change(func() { count = c.calls[action] })
	return count
}

// SellOut refuses each new launch for which code returns one. Nil ends that.
func (c *Cloud) SellOut(code func(Launch) string) { c.change(func() { c.soldOut = code }) }

// FailStarts accepts each launch and then terminates it for this reason, such as Client.VolumeLimitExceeded. "" ends that.
func (c *Cloud) FailStarts(reason string) { c.change(func() { c.failStart = reason }) }

// TakeDown fails each read of instances that names none, or one of this zone. "" ends that.
func (c *Cloud) TakeDown(zone string) { c.change(func() { c.downZone = zone }) }

// ListLate leaves each new instance out of this many reads.
func (c *Cloud) ListLate(reads int) { c.change(func() { c.lag = reads }) }

// Unlist leaves an instance out of this many reads, or with -1 out of all.
func (c *Cloud) Unlist(id string, reads int) {
	c.change(func() { c.additionsOf(id).unlistedFor = reads })
}

// Preempt terminates an instance as EC2 does with a Spot one.
func (c *Cloud) Preempt(id string) {
	c.change(func() {
		c.additionsOf(id).reason = "Server.SpotInstanceTermination"
		c.terminate(id)
	})
}

// Schedule gives an instance an event, such as instance-retirement.
func (c *Cloud) Schedule(id, code string, notBefore time.Time) {
	c.change(func() {
		more := c.additionsOf(id)
		more.events = append(more.events, &event{id: "instance-event-" + rand.Text(), code: code, notBefore: notBefore})
	})
}

// CancelEvents leaves them listed, as EC2 does.
func (c *Cloud) CancelEvents(id string) {
	c.change(func() {
		for _, e := range c.additionsOf(id).events {
			e.prefix = "[Canceled] "
		}
	})
}

// Print adds to an instance's console.
func (c *Cloud) Print(id, text string) { c.change(func() { c.additionsOf(id).console += text }) }

// Warn puts a Spot interruption warning into the queue, as EventBridge would have at that time.
func (c *Cloud) Warn(id string, at time.Time) {
	c.Send(fmt.Sprintf(`{"version": "0", "detail-type": "EC2 Spot Instance Interruption Warning", "source": "aws.ec2", "time": %q,
		"region": %q, "detail": {"instance-id": %q, "instance-action": "terminate"}}`, at.UTC().Format(time.RFC3339), Region, id))
}

// Send puts any message into the queue.
func (c *Cloud) Send(body string) {
	_, err := c.queue.SendMessage(c.t.Context(), &sqs.SendMessageInput{QueueUrl: new(c.Settings.GetQueueUrl()), MessageBody: &body})
	require.NoError(c.t, err)
}

// Queued counts the messages that have not been deleted.
func (c *Cloud) Queued() (count int) {
	found, err := c.queue.GetQueueAttributes(c.t.Context(), &sqs.GetQueueAttributesInput{QueueUrl: new(c.Settings.GetQueueUrl()), AttributeNames: []sqstypes.QueueAttributeName{
		sqstypes.QueueAttributeNameApproximateNumberOfMessages, sqstypes.QueueAttributeNameApproximateNumberOfMessagesNotVisible,
	}})
	require.NoError(c.t, err)
	for _, text := range found.Attributes {
		number, _ := strconv.Atoi(text)
		count += number
	}
	return count
}

// Launches returns those that made an instance.
func (c *Cloud) Launches() (launches []Launch) {
	c.change(func() {
		for _, launch := range c.tokens {
			launches = append(launches, *launch)
		}
	})
	return launches
}

// Instance is as moto has it, whatever the proxy hides.
func (c *Cloud) Instance(id string) types.Instance {
	all := c.Instances()
	i := slices.IndexFunc(all, func(instance types.Instance) bool { return *instance.InstanceId == id })
	if !assert.GreaterOrEqual(c.t, i, 0, "there is no instance %s", id) {
		return types.Instance{State: &types.InstanceState{}}
	}
	return all[i]
}

// Instances returns all, the terminated ones too.
func (c *Cloud) Instances() (all []types.Instance) {
	found, err := c.EC2.DescribeInstances(context.WithoutCancel(c.t.Context()), &ec2.DescribeInstancesInput{})
	if assert.NoError(c.t, err) {
		for _, reservation := range found.Reservations {
			all = append(all, reservation.Instances...)
		}
	}
	return all
}

// Live returns the ids of the instances that are not terminated.
func (c *Cloud) Live() (ids []string) {
	for _, instance := range c.Instances() {
		if instance.State.Name != types.InstanceStateNameTerminated {
			ids = append(ids, *instance.InstanceId)
		}
	}
	return ids
}

// Existing launches an instance as somebody else would have, in zone a. Edit may be nil.
func (c *Cloud) Existing(edit func(*ec2.RunInstancesInput)) types.Instance {
	input := &ec2.RunInstancesInput{
		ImageId: new(Image), InstanceType: types.InstanceTypeM6iLarge, MinCount: new(int32(1)), MaxCount: new(int32(1)), SubnetId: new(c.Settings.GetSubnets()[0].GetId()),
	}
	if edit != nil {
		edit(input)
	}
	launched, err := c.EC2.RunInstances(c.t.Context(), input)
	require.NoError(c.t, err)
	return launched.Instances[0]
}

// ExistingSpot is Existing for the instance of a Spot request.
func (c *Cloud) ExistingSpot(kind types.SpotInstanceType) types.Instance {
	made, err := c.EC2.RequestSpotInstances(c.t.Context(), &ec2.RequestSpotInstancesInput{Type: kind, LaunchSpecification: &types.RequestSpotLaunchSpecification{
		ImageId: new(Image), InstanceType: types.InstanceTypeM6iLarge, SubnetId: new(c.Settings.GetSubnets()[0].GetId()),
	}})
	require.NoError(c.t, err)
	request := made.SpotInstanceRequests[0]
	c.change(func() { c.additionsOf(*request.InstanceId).spotRequest = *request.SpotInstanceRequestId })
	return c.Instance(*request.InstanceId)
}
