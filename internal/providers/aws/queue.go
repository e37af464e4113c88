package aws

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"

	"github.com/drover-project/drover/internal/platform/retry"
)

const (
	// warningTime is how long before it takes a Spot instance back EC2 says so.
	warningTime = 2 * time.Minute
	// redeliverySeconds is soon, since a message that a dead provisioner had taken is of use only until then.
	redeliverySeconds = 10
	longestPoll       = 20
	largestBatch      = 10
)

// Notify implements provider.Notifier. It reads Spot interruption warnings from the queue, if there is one.
func (p *Provider) Notify(ctx context.Context, changed func()) {
	for p.Config.GetQueueUrl() != "" && ctx.Err() == nil {
		_, _ = retry.Until(ctx, "the queue of Spot warnings", func() (any, error) { return nil, p.receive(ctx, changed) })
	}
}

func (p *Provider) receive(ctx context.Context, changed func()) error {
	batch, err := p.receiveMessage(ctx, &sqs.ReceiveMessageInput{
		QueueUrl: new(p.Config.GetQueueUrl()), MaxNumberOfMessages: largestBatch, WaitTimeSeconds: longestPoll, VisibilityTimeout: redeliverySeconds,
	})
	if err != nil {
		return err
	}
	var handlers errgroup.Group
	for _, message := range batch.Messages {
		handlers.Go(func() error { return p.handle(ctx, message, changed) })
	}
	return handlers.Wait()
}

// handle removes a message only once the instance has its warning as a tag, so that none is lost with a process.
func (p *Provider) handle(ctx context.Context, message sqstypes.Message, changed func()) error {
	id, preemptAt, err := parseWarning(awssdk.ToString(message.Body))
	if err != nil {
		slog.WarnContext(ctx, "a message in the queue is dropped", "message", awssdk.ToString(message.MessageId), "reason", err)
	} else {
		instance, err := p.instanceByID(ctx, id)
		if err != nil || instance == nil && time.Now().Before(preemptAt) {
			// An instance that isn't listed yet may be when the message comes again.
			return err
		}
		if instance != nil && tagsOf(instance).Installation == p.Installation && !terminated(instance) && warningHolds(instance, preemptAt) {
			p.memory.note(id, func(known *recollection) { known.preemptAt = preemptAt })
			changed()
			tags := asTags(map[string]string{tagPreemptAt: preemptAt.Format(time.RFC3339)})
			if _, err := p.createTags(ctx, &ec2.CreateTagsInput{Resources: []string{id}, Tags: tags}); err != nil {
				return err
			}
		}
	}
	_, err = p.deleteMessage(ctx, &sqs.DeleteMessageInput{QueueUrl: new(p.Config.GetQueueUrl()), ReceiptHandle: message.ReceiptHandle})
	return err
}

// parseWarning reads an event as EventBridge delivers it.
func parseWarning(body string) (id string, preemptAt time.Time, _ error) {
	var event struct {
		Source string    `json:"source"`
		Type   string    `json:"detail-type"`
		Time   time.Time `json:"time"`
		Detail struct {
			InstanceID string `json:"instance-id"`
		} `json:"detail"`
	}
	err := json.Unmarshal([]byte(body), &event)
	id = event.Detail.InstanceID
	if err != nil || event.Source != "aws.ec2" || event.Type != "EC2 Spot Instance Interruption Warning" || event.Time.IsZero() || !strings.HasPrefix(id, "i-") {
		return "", time.Time{}, errors.New("it is no Spot interruption warning from EventBridge")
	}
	return id, event.Time.Add(warningTime).UTC().Truncate(time.Second), nil
}

// warningHolds is false for an instance that can't be preempted, and for one that has been started again since.
func warningHolds(instance *types.Instance, preemptAt time.Time) bool {
	return isSpot(instance) && preemptAt.After(awssdk.ToTime(instance.LaunchTime))
}
