package aws

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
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
	// The search by name fails while any zone is down. The client token alone then keeps a second instance from being made.
	named, err := p.named(ctx, request.Name)
	if err != nil && !isOutage(err) {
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
	number := nextLaunch(named, request.Name)
	if reached, ok := p.nextLaunches.Load(request.Name); ok {
		number = max(number, reached.(int))
	}
	for ; ; number++ {
		input.ClientToken = new(tokenPrefix(request.Name) + strconv.Itoa(number))
		id, err := p.launch(ctx, input)
		if errors.Is(err, errTokenSpent) {
			p.nextLaunches.Store(request.Name, number+1)
			continue
		} else if err != nil {
			return provider.Machine{}, err
		}
		p.memory.launched(request.Name, id)
		instance, err := p.awaitLaunch(ctx, id)
		if err != nil {
			return provider.Machine{}, err
		}
		p.nextLaunches.Delete(request.Name)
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
func (p *Provider) launch(ctx context.Context, input *ec2.RunInstancesInput) (string, error) {
	if err := p.launches.Wait(ctx); err != nil {
		return "", err
	}
	tries := &tryWatcher{mostUnanswered: maxTries}
	launched, err := p.runInstances(ctx, input, tries.watch)
	switch code := codeOf(err); {
	case code == "IdempotentInstanceTerminated":
		return "", errTokenSpent
	case code == "IdempotentParameterMismatch":
		return p.awaitToken(ctx, *input.ClientToken)
	case classOf(code) != nil && tries.unanswered == 0 && !lacksProfile(err):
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
func (p *Provider) awaitToken(ctx context.Context, token string) (id string, err error) {
	began := time.Now()
	err = p.poll(ctx, func() (bool, error) {
		switch found, err := p.instancesWhere(ctx, filter("client-token", token)); {
		case err != nil:
			return false, err
		case len(found) > 0 && !terminated(found[0]):
			id = idOf(found[0])
			return true, nil
		case len(found) > 0 || time.Since(began) > listingLag:
			return false, errTokenSpent
		default:
			return false, nil
		}
	})
	return id, err
}

// lacksProfile is no fault of the request, because EC2 needs a while to learn of a new instance profile.
func lacksProfile(err error) bool {
	return strings.Contains(err.Error(), "Invalid IAM Instance Profile")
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

// withoutUserData is for EC2's habit of quoting a value that it refuses.
func withoutUserData(err error) string {
	if strings.Contains(err.Error(), gzipInBase64) {
		return "RunInstances: " + codeOf(err) + ": the reason is withheld, because it quotes the user data"
	}
	return err.Error()
}

// gzipInBase64 is how the user data of every launch starts.
const gzipInBase64 = "H4sIAAAA"
