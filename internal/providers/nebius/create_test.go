package nebius_test

import (
	"context"
	"slices"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	commonv1 "github.com/nebius/gosdk/proto/nebius/common/v1"
	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"

	"github.com/drover-project/drover/internal/providers/nebius/nebiustest"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	call       = commonv1.ServiceError_CALL
	unitOfWork = commonv1.ServiceError_UNIT_OF_WORK
	nothing    = commonv1.ServiceError_NOTHING
)

func keysOf(calls []nebiustest.Call) (keys []string) {
	for _, c := range calls {
		keys = append(keys, c.Key)
	}
	return slices.Compact(keys)
}

func TestQuotaRefusesACreateUntilThereIsRoom(t *testing.T) {
	w := newWorld(t)
	w.cloud.SetQuota(1)
	w.create(requestFor("node-a"))

	err := w.tryCreate("node-b")
	requireClass(t, provider.ErrQuota, err)
	assert.ErrorContains(t, err, "compute.instance.count is limited to 1, and 2 was asked for")
	require.NoError(t, w.tryCreate("node-a"), "a repeat needs no quota")

	require.NoError(t, w.Delete(t.Context(), "node-a"))
	require.NoError(t, w.tryCreate("node-b"))
}

func TestEachErrorHasItsClassAndItsRetries(t *testing.T) {
	type tries struct{ calls, keys int }
	once, sameKey, newKeys := tries{1, 1}, tries{5, 1}, tries{5, 5}
	for name, c := range map[string]struct {
		err                 *nebiustest.Error
		class               error
		ofCall, ofOperation tries
	}{
		"quota":                   {nebiustest.Quota(3), provider.ErrQuota, once, once},
		"no capacity":             {nebiustest.NoCapacity(), provider.ErrNoCapacity, once, once},
		"no capacity, try again":  {nebiustest.NoCapacity().Retry(call), provider.ErrNoCapacity, once, once},
		"a bad field":             {nebiustest.BadRequest("spec.gpu_cluster", "is full"), provider.ErrInvalid, once, once},
		"a bad field, for now":    {nebiustest.BadRequest("spec.gpu_cluster", "is new").Retry(unitOfWork), nil, newKeys, newKeys},
		"no such subnet":          {nebiustest.NotFound("vpcsubnet-b").Retry(nothing), provider.ErrInvalid, once, once},
		"no such project":         {nebiustest.NotFound(nebiustest.Project), nil, once, once},
		"no permission":           {nebiustest.Denied(), nil, once, once},
		"no permission for quota": {&nebiustest.Error{Code: connect.CodePermissionDenied, Detail: nebiustest.Quota(0).Detail}, nil, once, once},
		"too many requests":       {nebiustest.TooManyRequests().Retry(call), nil, sameKey, newKeys},
		"exhausted, no details":   {&nebiustest.Error{Code: connect.CodeResourceExhausted}, nil, sameKey, once},
		"internal":                {nebiustest.Internal(), nil, sameKey, once},
		"internal, start over":    {nebiustest.Internal().Retry(unitOfWork), nil, newKeys, newKeys},
		"internal, give up":       {nebiustest.Internal().Retry(nothing), nil, once, once},
	} {
		for where, way := range map[string]struct {
			fault fault
			want  tries
		}{"call": {fault{Refuse: c.err}, c.ofCall}, "operation": {fault{Fail: c.err}, c.ofOperation}} {
			t.Run(name+"/"+where, func(t *testing.T) {
				w := newWorld(t)
				w.cloud.Inject(create, slices.Repeat([]fault{way.fault}, 100)...)
				err := w.tryCreate("node-a")
				requireClass(t, c.class, err)
				assert.ErrorContains(t, err, c.err.Message)
				assert.Equal(t, way.want, tries{len(w.cloud.Calls(create)), len(keysOf(w.cloud.Calls(create)))})
				assert.Empty(t, w.cloud.Names())
			})
		}
	}
}

func TestAFailedOperationLeavesNothingBehindAndDoesNotDoomTheNextCreate(t *testing.T) {
	for _, left := range []computev1.InstanceStatus_InstanceState{computev1.InstanceStatus_UNSPECIFIED, computev1.InstanceStatus_STOPPED, computev1.InstanceStatus_ERROR} {
		w := newWorld(t)
		w.cloud.Inject(create, fault{Fail: nebiustest.NoCapacity(), Leave: left}, fault{Fail: nebiustest.Internal().Retry(unitOfWork), Leave: left})
		requireClass(t, provider.ErrNoCapacity, w.tryCreate("node-a"))
		assert.Empty(t, w.cloud.Names())

		assert.False(t, w.create(requestFor("node-a")).Stopped)
		assert.Len(t, keysOf(w.cloud.Calls(create)), 3)
	}
}

func TestALeftoverThatCannotBeDeletedIsAMachine(t *testing.T) {
	w := newWorld(t)
	w.cloud.Inject(create, fault{Fail: nebiustest.NoCapacity(), Leave: computev1.InstanceStatus_STOPPED})
	w.cloud.Inject(remove, fault{Refuse: nebiustest.Denied()})
	err := w.tryCreate("node-a")
	requireClass(t, nil, err)
	assert.ErrorContains(t, err, "no host is free; what it left behind can't be deleted")

	// The provisioner records it, finds it stopped, and replaces it.
	assert.True(t, w.create(requestFor("node-a")).Stopped)
}

func TestALostReplyIsAskedForAgainUnderTheSameKey(t *testing.T) {
	w := newWorld(t)
	methods := []string{create, stop, start, update, remove}
	for _, method := range append(methods, getByName, getOperation) {
		w.cloud.Inject(method, fault{LoseReply: true}, fault{LoseReply: true})
	}
	w.create(requestFor("node-a"))
	assert.Equal(t, []string{"node-a"}, w.cloud.Names())
	require.NoError(t, w.Restart(t.Context(), "node-a"))
	require.NoError(t, w.Release(t.Context(), "node-a"))
	require.NoError(t, w.Delete(t.Context(), "node-a"))

	for _, method := range methods {
		calls := w.cloud.Calls(method)
		assert.Equal(t, slices.Repeat([]nebiustest.Call{{Method: method, Key: calls[0].Key}}, 3), calls)
	}
}

func TestACreateWhoseRepliesAreAllLostIsFoundByTheNextProcess(t *testing.T) {
	w := newWorld(t)
	w.cloud.Inject(create, slices.Repeat([]fault{{LoseReply: true}}, 5)...)
	requireClass(t, nil, w.tryCreate("node-a"))

	w.reopen()
	w.create(requestFor("node-a"))
	assert.Equal(t, []string{"node-a"}, w.cloud.Names())
	assert.Len(t, w.cloud.Calls(create), 5)
}

func TestARefusalAfterAnUnansweredTryIsNoProofThatNothingWasMade(t *testing.T) {
	w := newWorld(t)
	w.cloud.Inject(create, fault{Refuse: &nebiustest.Error{Code: connect.CodeDeadlineExceeded}}, fault{Refuse: nebiustest.Quota(1)})
	requireClass(t, nil, w.tryCreate("node-a"))

	w.cloud.Inject(create, fault{LoseReply: true}, fault{Refuse: nebiustest.Quota(1)})
	require.NoError(t, w.tryCreate("node-a"), "the first try took the last of the quota")
}

func TestACreateThatLosesARaceReturnsTheWinnersMachine(t *testing.T) {
	for _, quota := range []int{1, 2} {
		w := newWorld(t)
		w.cloud.SetQuota(quota)
		first := w.create(requestFor("node-a"))
		w.cloud.Inject(getByName, fault{Refuse: nebiustest.NotFound("node-a")})
		assert.Equal(t, first, w.create(requestFor("node-a")))
		assert.Len(t, w.cloud.Calls(create), 2)
	}
}

func TestAnOperationThatCannotBeReadSaysNothingOfItsMachine(t *testing.T) {
	for _, refusal := range []*nebiustest.Error{nebiustest.NotFound("computeoperation-1"), nebiustest.Quota(1), nebiustest.BadRequest("id", "is odd")} {
		w := newWorld(t)
		w.cloud.Inject(getOperation, fault{Refuse: refusal})
		requireClass(t, nil, w.tryCreate("node-a"))
		assert.False(t, w.create(requestFor("node-a")).Stopped)
		assert.Len(t, w.cloud.Calls(create), 1)
	}
}

func TestACreateThatWasGivenUpIsAwaitedByTheNext(t *testing.T) {
	for name, c := range map[string]struct {
		first   fault
		creates int
	}{"it succeeds": {fault{}, 1}, "it fails": {fault{Fail: nebiustest.Internal()}, 2}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.cloud.Inject(create, c.first)
			w.abandon(func(ctx context.Context) error {
				_, err := w.Create(ctx, requestFor("node-a"))
				return err
			})
			assert.False(t, w.get("node-a").Stopped)

			ended := make(chan error)
			go func() { ended <- w.tryCreate("node-a") }()
			w.awaitCalls(getByName, 3)
			w.cloud.Hold(false)
			require.NoError(t, <-ended)
			assert.Equal(t, computev1.InstanceStatus_RUNNING, w.state("node-a"))
			assert.Len(t, w.cloud.Calls(create), c.creates)
		})
	}
}

func TestErrorsHoldNoSecret(t *testing.T) {
	request := requestFor("node-a")
	request.UserData = "#cloud-config\npassword: hunter2hunter2\n"
	for _, quoting := range []*nebiustest.Error{
		nebiustest.BadRequest("spec.cloud_init_user_data", "has hunter2"),
		nebiustest.BadRequest("spec", `can't be "#cloud-config\npassword: hunter2hunter2\n"`),
		{Code: connect.CodeInternal, Message: "choked on password: hunter2hunter2"},
		{Code: connect.CodeFailedPrecondition, Message: "choked on " + joinToken},
	} {
		for _, f := range []fault{{Refuse: quoting}, {Fail: quoting}} {
			w := newWorld(t)
			w.cloud.Inject(create, slices.Repeat([]fault{f}, 5)...)
			_, err := w.Create(t.Context(), request)
			require.ErrorContains(t, err, "withheld")
			assert.NotContains(t, err.Error(), "hunter2")
			assert.NotContains(t, err.Error(), joinToken)
		}
	}
}

func TestARefusalForLackOfAPricingModelSaysTheWayOut(t *testing.T) {
	w := newWorld(t)
	w.cloud.Inject(create, fault{Refuse: nebiustest.BadRequest("spec.pricing_model", "must be specified")})
	err := w.tryCreate("node-a")
	require.ErrorIs(t, err, provider.ErrInvalid)
	require.ErrorContains(t, err, "use machines that aren't preemptible")
}
