package nebius

import (
	"context"
	"errors"
	"fmt"
	"strings"

	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"

	"github.com/drover-project/drover/pkg/provider"
)

// Create implements provider.Provider. It returns once the instance has started.
func (p *Provider) Create(ctx context.Context, request provider.Request) (machine provider.Machine, err error) {
	var (
		// accepted is set once Compute has accepted the create, and refusal once it has refused it for good.
		accepted, mayHaveApplied bool
		refusal                  failure
	)
	err = p.reconcile(ctx, p.findForCreate, request.Name, func(instance *computev1.Instance) (done bool, err error) {
		switch {
		case instance != nil && !settled(instance):
			return false, errBusy
		case instance != nil:
			machine, err = p.describe(ctx, instance)
			return true, err
		case refusal.code != 0 && (mayHaveApplied || refusal.providerError(p.project) == nil):
			return true, withoutSecrets(refusal, request)
		case refusal.code != 0:
			return true, fmt.Errorf("%w: %w", refusal.providerError(p.project), withoutSecrets(refusal, request))
		case accepted:
			return true, errors.New("it was accepted, but can't be found")
		}
		err = p.createOnce(ctx, request)
		f := failureOf(err)
		mayHaveApplied = mayHaveApplied || f.mayHaveApplied
		switch {
		case err == nil:
			accepted = true
		case f.nameTaken() || f.providerError(p.project) != nil:
			// Read once more before failing: an earlier create of this same machine may have taken the name, or the last of the quota.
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
	err = runOperation(ctx, p, p.instances.Create, wanted)
	if left := failureOf(err).operation.GetResourceId(); left != "" && !failureOf(err).nameTaken() {
		if removeErr := p.remove(ctx, request.Name, left); removeErr != nil {
			return withoutSecrets(fmt.Errorf("%w; what it left behind can't be deleted: %w", err, removeErr), request)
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
