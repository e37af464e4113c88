package nebius

import (
	"context"
	"errors"
	"fmt"
	"strings"

	computev1 "github.com/drover-project/drover/internal/gen/nebius/compute/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// Create implements provider.Provider. It returns once the instance has started.
func (p *Provider) Create(ctx context.Context, request provider.Request) (machine provider.Machine, err error) {
	var (
		// taken is set once Compute has said that it has the name, and refusal once it has turned the request down for good.
		taken, unsure bool
		refusal       failure
	)
	err = p.converge(ctx, p.findForCreate, request.Name, func(instance *computev1.Instance) (done bool, err error) {
		switch {
		case instance != nil && !atRest(instance):
			return false, errNotYet
		case instance != nil:
			machine, err = p.describe(ctx, instance)
			return true, err
		case refusal.code != 0 && (unsure || refusal.class(p.project) == nil):
			return true, withoutSecrets(refusal, request)
		case refusal.code != 0:
			return true, fmt.Errorf("%w: %w", refusal.class(p.project), withoutSecrets(refusal, request))
		case taken:
			return true, errors.New("it was accepted, but can't be found")
		}
		err = p.createOnce(ctx, request)
		f := failureOf(err)
		unsure = unsure || f.unsure
		switch {
		case err == nil:
			taken = true
		case f.nameTaken() || f.class(p.project) != nil:
			// One more read decides: the name, or the last of the quota, may have gone to an earlier create of this machine.
			refusal = f
		default:
			return false, err
		}
		return false, nil
	})
	if failureOf(err).code != 0 {
		err = withoutSecrets(err, request)
	}
	return machine, failedTo("create", request.Name, err)
}

// createOnce asks for the instance once. If its operation fails, it removes what that has left behind, which
// would otherwise hold the name, the quota and a disk.
func (p *Provider) createOnce(ctx context.Context, request provider.Request) error {
	wanted, err := p.instanceFor(request)
	if err != nil {
		return err
	}
	err = operate(ctx, p, p.instances.Create, wanted)
	if left := failureOf(err).operation.GetResourceId(); left != "" && !failureOf(err).nameTaken() {
		if stuck := p.remove(ctx, request.Name, left); stuck != nil {
			return withoutSecrets(fmt.Errorf("%w; what it left behind can't be deleted: %w", err, stuck), request)
		}
	}
	return err
}

// Shorter lines, such as "runcmd:", are no secret, and might be in any text.
const shortestSecret = 8

// withoutSecrets returns an error that is only text, and withholds that if Compute may have quoted the user data in it.
func withoutSecrets(err error, request provider.Request) error {
	text := err.Error()
	quoted := strings.Contains(text, "user_data") || strings.Contains(text, "UserData") || strings.Contains(text, "drover-join")
	for line := range strings.Lines(request.UserData + "\n" + request.Join.Token) {
		line = strings.TrimSpace(line)
		quoted = quoted || len(line) >= shortestSecret && strings.Contains(text, line)
	}
	if quoted {
		text = failureOf(err).code.String() + ": the reason concerns cloud_init_user_data, and is withheld because it may quote it"
	}
	return errors.New(text)
}
