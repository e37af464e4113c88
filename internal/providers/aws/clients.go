package aws

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// maxTries lasts for a minute or two. After that the provisioner retries with its own backoff.
	maxTries = 10
	// tryTimeout ends the wait for a reply that will never come. It is longer than a poll of the queue.
	tryTimeout = 40 * time.Second
)

// call is a method of one of the SDK's clients.
type call[In, Out, Options any] func(context.Context, *In, ...func(*Options)) (*Out, error)

// clients holds methods and not the clients themselves. With a client in a struct that becomes an interface, the linker
// would keep the hundreds of EC2's calls that Drover never makes.
type clients struct {
	runInstances                 call[ec2.RunInstancesInput, ec2.RunInstancesOutput, ec2.Options]
	terminateInstances           call[ec2.TerminateInstancesInput, ec2.TerminateInstancesOutput, ec2.Options]
	stopInstances                call[ec2.StopInstancesInput, ec2.StopInstancesOutput, ec2.Options]
	startInstances               call[ec2.StartInstancesInput, ec2.StartInstancesOutput, ec2.Options]
	rebootInstances              call[ec2.RebootInstancesInput, ec2.RebootInstancesOutput, ec2.Options]
	createTags                   call[ec2.CreateTagsInput, ec2.CreateTagsOutput, ec2.Options]
	deleteTags                   call[ec2.DeleteTagsInput, ec2.DeleteTagsOutput, ec2.Options]
	getConsoleOutput             call[ec2.GetConsoleOutputInput, ec2.GetConsoleOutputOutput, ec2.Options]
	describeInstances            call[ec2.DescribeInstancesInput, ec2.DescribeInstancesOutput, ec2.Options]
	describeInstanceStatus       call[ec2.DescribeInstanceStatusInput, ec2.DescribeInstanceStatusOutput, ec2.Options]
	describeInstanceTypes        call[ec2.DescribeInstanceTypesInput, ec2.DescribeInstanceTypesOutput, ec2.Options]
	describeImages               call[ec2.DescribeImagesInput, ec2.DescribeImagesOutput, ec2.Options]
	describeSubnets              call[ec2.DescribeSubnetsInput, ec2.DescribeSubnetsOutput, ec2.Options]
	describeSecurityGroups       call[ec2.DescribeSecurityGroupsInput, ec2.DescribeSecurityGroupsOutput, ec2.Options]
	describeSpotPriceHistory     call[ec2.DescribeSpotPriceHistoryInput, ec2.DescribeSpotPriceHistoryOutput, ec2.Options]
	describeSpotInstanceRequests call[ec2.DescribeSpotInstanceRequestsInput, ec2.DescribeSpotInstanceRequestsOutput, ec2.Options]
	receiveMessage               call[sqs.ReceiveMessageInput, sqs.ReceiveMessageOutput, sqs.Options]
	deleteMessage                call[sqs.DeleteMessageInput, sqs.DeleteMessageOutput, sqs.Options]
	getQueueAttributes           call[sqs.GetQueueAttributesInput, sqs.GetQueueAttributesOutput, sqs.Options]
	getProducts                  call[pricing.GetProductsInput, pricing.GetProductsOutput, pricing.Options]
}

func connect(ctx context.Context, options Options) (clients, error) {
	region := options.Config.GetRegion()
	settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithSharedConfigProfile(options.Config.GetProfile()),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(tryTimeout)))
	if err != nil {
		return clients{}, fmt.Errorf("read the AWS configuration: %w", err)
	}
	// Set only now, so that a search for credentials that has no chance keeps the SDK's few tries.
	settings.Retryer = func() awssdk.Retryer { return newRetryer(options.Pace) }
	compute, queue := ec2.NewFromConfig(settings), sqs.NewFromConfig(settings)
	prices := pricing.NewFromConfig(settings, func(o *pricing.Options) { o.Region = pricingRegion(region) })
	return clients{
		runInstances: brief(compute.RunInstances), terminateInstances: brief(compute.TerminateInstances),
		stopInstances: brief(compute.StopInstances), startInstances: brief(compute.StartInstances), rebootInstances: brief(compute.RebootInstances),
		createTags: brief(compute.CreateTags), deleteTags: brief(compute.DeleteTags), getConsoleOutput: brief(compute.GetConsoleOutput),
		describeInstances: brief(compute.DescribeInstances), describeInstanceStatus: brief(compute.DescribeInstanceStatus),
		describeInstanceTypes: brief(compute.DescribeInstanceTypes), describeImages: brief(compute.DescribeImages),
		describeSubnets: brief(compute.DescribeSubnets), describeSecurityGroups: brief(compute.DescribeSecurityGroups),
		describeSpotPriceHistory: brief(compute.DescribeSpotPriceHistory), describeSpotInstanceRequests: brief(compute.DescribeSpotInstanceRequests),
		receiveMessage: brief(queue.ReceiveMessage), deleteMessage: brief(queue.DeleteMessage), getQueueAttributes: brief(queue.GetQueueAttributes),
		getProducts: brief(prices.GetProducts),
	}, nil
}

// newRetryer backs off from throttling and from faults of the network or the service. It leaves a shortage to the group, which
// may have an alternative, although EC2 reports some as faults of its own.
func newRetryer(pace time.Duration) awssdk.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts, o.RateLimiter = maxTries, ratelimit.None
		o.Backoff = retry.BackoffDelayerFunc(func(try int, _ error) (time.Duration, error) {
			return wait.Jitter(min(pace/8<<try, 10*pace), 1), nil
		})
		o.Retryables = slices.Insert(o.Retryables, 0, retry.IsErrorRetryable(retry.IsErrorRetryableFunc(func(err error) awssdk.Ternary {
			if classOf(codeOf(err)) != nil {
				return awssdk.FalseTernary
			}
			return awssdk.UnknownTernary
		})))
	})
}

// tryWatcher counts the tries of one call that the SDK repeats for another reason than throttling. Each may have taken effect.
type tryWatcher struct {
	awssdk.Retryer

	unanswered, mostUnanswered int
}

func (w *tryWatcher) watch(o *ec2.Options) { w.Retryer, o.Retryer = o.Retryer, w }

func (w *tryWatcher) RetryDelay(try int, err error) (time.Duration, error) {
	if !isThrottled(err) {
		if w.unanswered++; w.unanswered >= w.mostUnanswered {
			return 0, err
		}
	}
	return w.Retryer.RetryDelay(try, err)
}

// pricingRegion returns the nearest of the few regions that have the Price List API.
func pricingRegion(region string) string {
	area, _, _ := strings.Cut(region, "-")
	switch area {
	case "cn":
		return "cn-northwest-1"
	case "eu":
		return "eu-central-1"
	case "ap":
		return "ap-south-1"
	default:
		return "us-east-1"
	}
}

// eachPage calls read with each page's token, until it returns none. The SDK's paginators would take the client as an interface.
func eachPage(read func(token *string) (next *string, err error)) error {
	for token := (*string)(nil); ; {
		next, err := read(token)
		if err != nil || awssdk.ToString(next) == "" {
			return err
		}
		token = next
	}
}

// poll calls done at growing intervals, until it reports true or fails.
func (p *Provider) poll(ctx context.Context, done func() (bool, error)) error {
	pace := wait.Backoff{Duration: p.Pace, Factor: 1.5, Jitter: 0.2, Steps: 7}
	return pace.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		finished, err := done()
		if !finished && err == nil {
			err = p.polls.Wait(ctx)
		}
		return finished, err
	})
}
