package autoscaler

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// The names of the ProvisioningRequest API.
const (
	classAtomic        = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
	classCheckCapacity = "check-capacity.autoscaling.x-k8s.io"

	conditionAccepted       = "Accepted"
	conditionProvisioned    = "Provisioned"
	conditionFailed         = "Failed"
	conditionBookingExpired = "BookingExpired"

	parameterValidUntil = "ValidUntilSeconds"
	parameterNoRetry    = "noRetry"
	// A request with this parameter is for another autoscaler.
	parameterProcessor = "processorInstance"
)

const (
	// requestLag is how long a pod waits for the cache to show the request that it names.
	requestLag = time.Minute
	// requestRetry is the least time between two tries of a request that found no room.
	requestRetry = 10 * time.Second
)

// request is a ProvisioningRequest of a class that Drover serves.
type request struct {
	*kube.ProvisioningRequest
	*answer

	// ordered are the groups that have an open order of it.
	ordered []*group.Group
}

func (r *request) String() string { return r.Namespace + "/" + r.Name }

func (r *request) is(condition string) bool {
	return meta.IsStatusConditionTrue(r.conditions, condition)
}

func (r *request) ended() bool { return r.is(conditionFailed) || r.is(conditionBookingExpired) }

func (s *clusterState) tell(r *request, condition string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&r.conditions, metav1.Condition{
		Type: condition, Status: status, Reason: reason, Message: fmt.Sprintf("%.2000s", message),
		ObservedGeneration: r.Generation, LastTransitionTime: metav1.NewTime(s.clock().Now()),
	})
}

func isServed(r *kube.ProvisioningRequest) bool {
	class := r.Spec.ProvisioningClassName
	return (class == classAtomic || class == classCheckCapacity) && r.Spec.Parameters[parameterProcessor] == "" && r.DeletionTimestamp == nil
}

// awaitsRequest reports whether the pod's nodes are to come all together or not at all.
func (s *clusterState) awaitsRequest(pod *corev1.Pod) bool {
	name := pod.Annotations[pods.AnnotationConsumesRequest]
	if name == "" {
		return false
	}
	r := s.ProvisioningRequests.Get(pod.Namespace + "/" + name)
	if r == nil {
		return s.clock().Before(pod.CreationTimestamp.Add(requestLag))
	}
	return isServed(r) && !meta.IsStatusConditionTrue(r.Status.Conditions, conditionProvisioned)
}

// readRequests settles what needs no packing, and returns the requests that have room or want it. The booked ones come
// first, then those whose nodes are ordered, and each kind oldest first.
func (s *clusterState) readRequests(p *plan) (live []*request) {
	last, byUID := s.answers, map[string]*request{}
	s.answers = map[types.UID]*answer{}
	for _, object := range s.ProvisioningRequests.All() {
		if !isServed(object) {
			continue
		}
		r := &request{ProvisioningRequest: object, answer: carry(last, s.answers, object.UID)}
		r.conditions, byUID[string(r.UID)] = mergeConditions(object.Status.Conditions, r.conditions), r
		p.requests = append(p.requests, r)
	}
	for _, g := range s.autoscaled {
		for _, order := range g.Scaling.Orders {
			switch r := byUID[order.UID]; {
			case !order.Open():
			case r == nil:
				s.endOrder(p, g, order, "it was deleted")
			case r.is(conditionProvisioned):
				s.endOrder(p, g, order, "")
			case r.ended():
				s.endOrder(p, g, order, "it has failed")
			default:
				r.ordered = append(r.ordered, g)
			}
		}
	}
	for _, r := range p.requests {
		if !r.ended() && s.isLive(p, r) {
			live = append(live, r)
		}
	}
	turn := func(r *request) int {
		return slices.Index([]bool{r.is(conditionProvisioned), len(r.ordered) > 0, true}, true)
	}
	slices.SortFunc(live, func(a, b *request) int {
		return cmp.Or(turn(a)-turn(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.String(), b.String()))
	})
	return live
}

// mergeConditions returns the cached conditions with those that were told since. None that is true is taken back.
func mergeConditions(cached, told []metav1.Condition) []metav1.Condition {
	merged := slices.Clone(cached)
	for _, condition := range told {
		if !meta.IsStatusConditionTrue(cached, condition.Type) {
			meta.SetStatusCondition(&merged, condition)
		}
	}
	return merged
}

// isLive goes by the request's times and its failed orders.
func (s *clusterState) isLive(p *plan, r *request) bool {
	if r.is(conditionProvisioned) {
		booking := s.config.GetAutoscaler().GetBookingTime().AsDuration()
		if s.clock().Before(meta.FindStatusCondition(r.conditions, conditionProvisioned).LastTransitionTime.Add(booking)) {
			return true
		}
		s.tell(r, conditionBookingExpired, metav1.ConditionTrue, "CapacityReservationTimeExpired", "its room was kept for "+group.RoughDuration(booking))
		return false
	}
	s.tell(r, conditionAccepted, metav1.ConditionTrue, conditionAccepted, "Drover works on it")
	text, limited := r.Spec.Parameters[parameterValidUntil]
	seconds, err := strconv.ParseUint(text, 10, 31)
	failed := s.lastFailedOrder(r)
	switch {
	case limited && err != nil:
		s.fail(p, r, "InvalidRequest", fmt.Sprintf("%s is %.40q; make a new request with a number of seconds, such as \"600\"", parameterValidUntil, text))
	case limited && !s.clock().Before(r.CreationTimestamp.Add(pods.Seconds(int64(seconds)))):
		s.fail(p, r, "Expired", group.Join("its "+parameterValidUntil+" have passed", "; ", r.lastWord()))
	case failed == nil || len(r.ordered) > 0:
		return true
	case !limited:
		s.fail(p, r, "CapacityIsNotFound", failed.Failure)
	default:
		// It waits for as long again as it has so far, so the pause doubles.
		age := failed.EndedAt.Add(s.clusterAhead).Sub(r.CreationTimestamp.Time)
		if !s.Before(failed.EndedAt.Add(max(requestRetry, age))) {
			return true
		}
		s.tell(r, conditionProvisioned, metav1.ConditionFalse, "CapacityIsNotFound", failed.Failure+"; it will be tried again")
	}
	return false
}

func (r *request) lastWord() string {
	if condition := meta.FindStatusCondition(r.conditions, conditionProvisioned); condition != nil {
		return condition.Message
	}
	return ""
}

func (s *clusterState) lastFailedOrder(r *request) (last *group.Order) {
	for _, g := range s.autoscaled {
		if order := g.Scaling.OrderFor(string(r.UID)); order != nil && order.Failure != "" && (last == nil || order.EndedAt.After(last.EndedAt)) {
			last = order
		}
	}
	return last
}

// fail is for good. Whoever still wants the room makes a new request, as Kueue does.
func (s *clusterState) fail(p *plan, r *request, reason, message string) {
	s.endOrders(p, r, message)
	s.tell(r, conditionProvisioned, metav1.ConditionFalse, reason, message)
	s.tell(r, conditionFailed, metav1.ConditionTrue, reason, message)
}

func (s *clusterState) endOrders(p *plan, r *request, failure string) {
	for _, g := range r.ordered {
		s.endOrder(p, g, *g.Scaling.OrderFor(string(r.UID)), failure)
	}
}

// endOrder gives back the empty nodes of an order that has failed.
func (s *clusterState) endOrder(p *plan, g *group.Group, order group.Order, failure string) {
	event := &v1.ProvisioningEnded{Request: order.Request, RequestUid: order.UID, Failure: fmt.Sprintf("%.1000s", failure)}
	for _, n := range g.Nodes {
		if failure != "" && n.Active() && !n.RequestedAt.Before(order.Since) && s.isEmpty(n.Name) {
			event.UnusedNodes = append(event.UnusedNodes, n.Name)
		}
	}
	p.proposalFor(g).add("", event, func(latest *group.Group) bool {
		known := latest.Scaling.OrderFor(order.UID)
		return known != nil && known.Open()
	})
}
