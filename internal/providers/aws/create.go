package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover-project/drover/pkg/provider"
)

// errTokenSpent means that a client token belongs to an instance that was terminated before this call.
var errTokenSpent = errors.New("the client token is spent")

// Create implements provider.Provider. It returns once EC2 lists the instance as running, because a launch may still fail
// while it is pending.
func (p *Provider) Create(ctx context.Context, request provider.Request) (provider.Machine, error) {
	machine, err := p.create(ctx, request)
	return machine, failedTo("create", request.Name, err)
}

func (p *Provider) create(ctx context.Context, request provider.Request) (provider.Machine, error) {
	unlock, err := p.creating.Lock(ctx, request.Name)
	if err != nil {
		return provider.Machine{}, err
	}
	defer unlock()
	named, err := p.named(ctx, request.Name)
	if err != nil {
		return provider.Machine{}, err
	}
	if existing := p.choose(named); existing != nil {
		if existing, err = p.awaitLaunch(ctx, idOf(existing)); err != nil {
			return provider.Machine{}, err
		}
		return p.describe(ctx, existing)
	}
	input, err := p.launchOf(ctx, request)
	if err != nil {
		return provider.Machine{}, err
	}
	// A token that is repeated gives its first instance, even a terminated one. So the launches of a name are numbered, and
	// a number is passed only once its instance is known to be terminated.
	for number := nextLaunch(named, request.Name); ; number++ {
		input.ClientToken = new(tokenPrefix(request.Name) + strconv.Itoa(number))
		id, err := p.launch(ctx, request.Name, input)
		if errors.Is(err, errTokenSpent) {
			continue
		} else if err != nil {
			return provider.Machine{}, err
		}
		p.memory.saw(request.Name, id)
		instance, err := p.awaitLaunch(ctx, id)
		if err != nil {
			return provider.Machine{}, err
		}
		return p.machineOf(instance, notice{}), nil
	}
}

// nextLaunch returns the number after the last one that these terminated instances had.
func nextLaunch(gone []*types.Instance, name string) (next int) {
	for _, instance := range gone {
		if number, err := strconv.Atoi(strings.TrimPrefix(awssdk.ToString(instance.ClientToken), tokenPrefix(name))); err == nil {
			next = max(next, number+1)
		}
	}
	return next
}

// launch returns the id of the instance that has the input's token, which an earlier call may have launched.
func (p *Provider) launch(ctx context.Context, name string, input *ec2.RunInstancesInput) (string, error) {
	tries := &tryWatcher{}
	launched, err := p.runInstances(ctx, input, func(o *ec2.Options) { tries.Retryer, o.Retryer = o.Retryer, tries })
	switch code := codeOf(err); {
	case code == "IdempotentInstanceTerminated":
		return "", errTokenSpent
	case code == "IdempotentParameterMismatch":
		return p.awaitToken(ctx, name, *input.ClientToken)
	case classOf(code) != nil && !tries.unanswered:
		return "", fmt.Errorf("%w: %s", classOf(code), withoutUserData(err))
	case err != nil:
		return "", errors.New(withoutUserData(err))
	case len(launched.Instances) != 1:
		return "", fmt.Errorf("RunInstances has answered with %d instances", len(launched.Instances))
	case terminated(&launched.Instances[0]):
		return "", errTokenSpent
	default:
		return idOf(&launched.Instances[0]), nil
	}
}

// awaitToken finds the instance of an earlier launch whose request differed, as after a change of the cluster's join.
func (p *Provider) awaitToken(ctx context.Context, name, token string) (id string, err error) {
	began := time.Now()
	err = p.poll(ctx, func() (bool, error) {
		named, err := p.named(ctx, name)
		i := slices.IndexFunc(named, func(instance *types.Instance) bool { return awssdk.ToString(instance.ClientToken) == token })
		switch {
		case err != nil:
			return false, err
		case i >= 0 && !terminated(named[i]):
			id = idOf(named[i])
			return true, nil
		case i >= 0 || time.Since(began) > listingLag:
			return false, errTokenSpent
		default:
			return false, nil
		}
	})
	return id, err
}

// awaitLaunch fails if the instance is terminated on its way up, which leaves no machine.
func (p *Provider) awaitLaunch(ctx context.Context, id string) (*types.Instance, error) {
	instance, err := p.await(ctx, id, "running", settled)
	if err != nil || !terminated(instance) || preempted(instance) {
		return instance, err
	}
	code, message := reasonOf(instance)
	failure := fmt.Errorf("EC2 has terminated %s as it started: %s", id, message)
	_, code, _ = strings.Cut(code, ".")
	switch class := classOf(code); {
	case class != nil:
		return nil, fmt.Errorf("%w: %w", class, failure)
	case code == "InternalError" || strings.HasPrefix(code, "InvalidKMSKey"):
		return nil, fmt.Errorf("%w; if this lasts, check that the role may use the KMS key of the volumes", failure)
	default:
		return nil, failure
	}
}

// tryWatcher notes whether a try that the SDK repeated may have taken effect. The last try's refusal proves nothing then.
type tryWatcher struct {
	awssdk.Retryer

	unanswered bool
}

func (w *tryWatcher) RetryDelay(try int, err error) (time.Duration, error) {
	throttled := retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool()
	w.unanswered = w.unanswered || !throttled
	return w.Retryer.RetryDelay(try, err)
}

// withoutUserData is for EC2's habit of quoting a value that it refuses.
func withoutUserData(err error) string {
	if strings.Contains(err.Error(), gzipInBase64) {
		return "RunInstances: " + codeOf(err) + ": the reason is withheld, because it quotes the user data"
	}
	return err.Error()
}

// gzipInBase64 is how the user data of every launch starts.
const gzipInBase64 = "H4sIAAAA"
