package controller

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/engine/admit"
	"github.com/drover-project/drover/internal/engine/trouble"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/admission"
	"github.com/drover-project/drover/internal/rules/catalog"
	"github.com/drover-project/drover/internal/testing/grouptest"
	"github.com/drover-project/drover/internal/testing/seeded"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

var rules = admission.Cluster{Completed: catalog.AsWritten(catalog.Builtin()), ControlPlane: func() (string, error) { return "1.33", nil }}

// world is one name's object and group, on which the real decision and the real admission rules run.
type world struct {
	situation

	t    require.TestingT
	uids int
	// deleted has the events by which groups were deleted.
	deleted []*v1.DeletionRequested
}

func newWorld(t require.TestingT) *world {
	w := &world{t: t, situation: situation{installation: "test", cluster: "dev"}}
	w.define()
	return w
}

func (w *world) newUID() types.UID {
	w.uids++
	return types.UID(fmt.Sprint("uid-", w.uids))
}

func (w *world) define() {
	w.definition = &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: w.newUID()}}
}

// apply is `kubectl apply`. A negative size is refused.
func (w *world) apply(nodes int, policy string) {
	if w.object == nil {
		w.object = &kube.NodeGroup{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: w.newUID()}}
	}
	w.object.Generation++
	w.object.Spec = fmt.Appendf(nil, `{"fixedNodeCount": %d, "deletionPolicy": %q, "template": {"resources": {"platform": "cpu-e2", "preset": "4vcpu-16gb"}}}`, nodes, policy)
}

func (w *world) delete() {
	if w.object != nil && !w.terminating() {
		w.object.Generation++
		w.object.DeletionTimestamp = new(metav1.Now())
		w.collect()
	}
}

func (w *world) collect() {
	if w.terminating() && len(w.object.Finalizers) == 0 {
		w.object = nil
	}
}

func (w *world) annotate(key, value string) {
	metav1.SetMetaDataAnnotation(&w.object.ObjectMeta, key, value)
}

// confirm runs the command that the object's status gives.
func (w *world) confirm() {
	annotation := regexp.MustCompile("kubectl annotate --overwrite \\S+ (\\S+)=([^`]+)`").FindStringSubmatch(w.status().GetConditions()[0].GetMessage())
	require.NotNil(w.t, annotation)
	w.annotate(annotation[1], annotation[2])
}

func (w *world) propose(m manifest) (admit.Proposal, error) {
	if len(m.problems) > 0 {
		return admit.Proposal{}, m.problems
	}
	if w.group == nil {
		created, err := rules.Create(group.ID("test", "dev", "web", 0), "web", nil, m.Message.GetSpec())
		return admit.Proposal{Event: group.NewEvent("", created)}, err
	}
	updated, err := rules.Update(w.group, nil, m.Message.GetSpec())
	if updated == nil {
		return admit.Proposal{}, err
	}
	return admit.Proposal{Event: group.NewEvent("", updated)}, nil
}

func (w *world) commit(events ...*v1.Event) {
	var err error
	w.group, err = group.Fold(w.group, grouptest.Next(w.group, metav1.Now().Time, events...))
	require.NoError(w.t, err)
}

// step takes one step, and reports whether there may be another.
func (w *world) step() bool {
	next, err := w.decide(w.propose)
	require.NoError(w.t, err)
	switch {
	case next.patched != nil:
		w.object = next.patched
		w.collect()
	case next.status != nil:
		w.object.Status, err = protojson.Marshal(next.status)
		require.NoError(w.t, err)
	case len(next.events) > 0:
		if deletion := next.events[0].GetDeletionRequested(); deletion != nil {
			w.deleted = append(w.deleted, deletion)
		}
		w.commit(next.events...)
	case w.isOurs() && w.hasFinalizer():
		status := w.nextStatus(next.obstacle, &trouble.List{}, metav1.Now().Time)
		w.object.Status, err = protojson.Marshal(status)
		require.NoError(w.t, err)
		require.True(w.t, proto.Equal(status, w.nextStatus(next.obstacle, &trouble.List{}, metav1.Now().AddDate(0, 0, 1))), "the status changes with time alone")
		return false
	default:
		return false
	}
	return true
}

// settle runs the controller until it has nothing to do, and returns the reason in the object's status.
func (w *world) settle() string {
	for steps := 0; w.step(); steps++ {
		require.Less(w.t, steps, 10, "the controller never comes to rest")
	}
	if w.object == nil || len(w.status().GetConditions()) == 0 {
		return ""
	}
	return w.status().GetConditions()[0].GetReason()
}

func (w *world) size() int { return w.group.Target() }

func owning(t *testing.T, policy string) *world {
	w := newWorld(t)
	w.apply(3, policy)
	w.settle()
	require.True(t, w.owns())
	return w
}

func TestADeletedObjectDeletesItsGroupAndStaysUntilThatIsGone(t *testing.T) {
	w := owning(t, "DELETE")
	w.delete()
	assert.Equal(t, reasonDeleting, w.settle())
	assert.Len(t, w.deleted, 1)
	w.group = nil
	w.settle()
	assert.Nil(t, w.object)
}

func TestAnObjectThatNeverOwnedTheGroupDeletesNothing(t *testing.T) {
	w := newWorld(t)
	w.commit(grouptest.Created(grouptest.Spec(3, nil)))
	w.apply(-1, "DELETE")
	assert.Equal(t, reasonSpecRefused, w.settle())
	w.delete()
	w.settle()
	assert.Nil(t, w.object)
	assert.EqualValues(t, 1, w.group.Version)
}

func TestARefusedSpecDoesNotLiftTheProtectionOfItsGroup(t *testing.T) {
	for _, policy := range []string{"PREVENT", "ABANDON"} {
		w := owning(t, policy)
		w.apply(-1, "DELETE")
		w.delete()
		assert.Equal(t, reasonSpecRefused, w.settle())
		assert.Empty(t, w.deleted)

		w.confirm()
		w.settle()
		assert.Len(t, w.deleted, 1)
	}
}

func TestAMistypedPolicyOrOrphanAnnotationDeletesNothing(t *testing.T) {
	w := owning(t, "DELETE")
	w.apply(3, "ABANDONN")
	w.delete()
	assert.Equal(t, reasonSpecRefused, w.settle())
	w.annotate(group.AnnotationOrphan, "ture")
	w.settle()
	assert.Nil(t, w.object)
	assert.Nil(t, w.group.OwningObject)
	assert.Empty(t, w.deleted)
}

func TestAnOlderObjectIsCarriedOutOnlyOnceConfirmed(t *testing.T) {
	for name, moveOn := range map[string]func(*world){
		"a later generation": func(w *world) { w.apply(9, "DELETE") },
		"a later object":     func(w *world) { w.object = nil; w.apply(9, "DELETE") },
		"a lost log":         func(w *world) { w.object, w.group = nil, nil },
	} {
		t.Run(name, func(t *testing.T) {
			w := owning(t, "DELETE")
			backup := w.object.DeepCopy()
			moveOn(w)
			w.settle()
			w.object = backup
			assert.Equal(t, reasonOutOfDate, w.settle())
			assert.True(t, w.group == nil || w.size() == 9)

			w.confirm()
			w.settle()
			assert.Equal(t, 3, w.size())
			assert.True(t, w.owns())
		})
	}
}

func TestNoEditMakesAnOlderObjectCurrent(t *testing.T) {
	w := owning(t, "DELETE")
	backup := w.object.DeepCopy()
	w.apply(9, "PREVENT")
	w.settle()
	w.object = backup
	// The controller sees none of these until the last, which has a later generation than the log.
	for nodes := range 3 {
		w.apply(nodes, "DELETE")
	}
	assert.Equal(t, reasonOutOfDate, w.settle())
	assert.Equal(t, 9, w.size())

	w.apply(9, "PREVENT")
	w.settle()
	w.apply(10, "PREVENT")
	w.settle()
	assert.Equal(t, 10, w.size())
}

// The annotation stays on the object, and so gets into later backups.
func TestAConfirmationCountsOnce(t *testing.T) {
	w := owning(t, "DELETE")
	for _, nodes := range []int{4, 50} {
		backup := w.object.DeepCopy()
		w.apply(nodes, "DELETE")
		w.settle()
		w.object = backup
		require.Equal(t, reasonOutOfDate, w.settle())
		require.Equal(t, nodes, w.size())
		w.confirm()
		w.settle()
		require.Equal(t, 3, w.size())
	}
}

func TestAGroupOnHoldTakesANewerObjectAndNoOlderOne(t *testing.T) {
	w := owning(t, "DELETE")
	older := w.situation
	older.object = w.object.DeepCopy()
	w.apply(9, "PREVENT")
	w.settle()
	newer := w.object

	w.object = older.object
	w.commit(group.NewEvent("", &v1.NodeGroupRestored{}))
	assert.Equal(t, reasonOutOfDate, w.settle())
	assert.Equal(t, 9, w.size())

	w.object, w.group = newer, older.group
	w.commit(group.NewEvent("", &v1.NodeGroupRestored{}))
	w.settle()
	assert.Equal(t, 9, w.size())
}

func TestARestoreDoesNotUndoTheRescueOfADeletedObject(t *testing.T) {
	for _, policy := range []string{"PREVENT", "ABANDON"} {
		w := owning(t, "DELETE")
		w.delete()
		backup := w.object.DeepCopy()
		w.apply(3, policy)
		w.settle()
		w.object = backup
		assert.Equal(t, reasonOutOfDate, w.settle())
		// This brings it to the generation of the rescue.
		w.apply(4, "DELETE")
		assert.Equal(t, reasonOutOfDate, w.settle())
		assert.Equal(t, policy, w.group.Spec.GetDeletionPolicy().String())
	}
}

// A wrong prune also takes the Secret, and the spec is then refused.
func TestAbandonStopsADeletionEvenIfTheSpecIsRefused(t *testing.T) {
	w := owning(t, "DELETE")
	w.delete()
	w.settle()
	w.apply(-1, "ABANDON")
	w.settle()
	assert.True(t, w.group.Deletion.GetAbandon())
}

// A planned prune goes by the log to say that a group stays.
func TestTheLogFollowsTheOrphanAnnotationWhileTheSpecIsRefused(t *testing.T) {
	w := owning(t, "DELETE")
	w.apply(-1, "DELETE")
	for _, orphans := range []bool{true, false} {
		w.annotate(group.AnnotationOrphan, fmt.Sprint(orphans))
		assert.Equal(t, reasonSpecRefused, w.settle())
		assert.Equal(t, orphans, w.owner().GetOrphans())
	}
}

func TestAnObjectDoesNotTakeOverAnotherGroupThanItHad(t *testing.T) {
	w := owning(t, "DELETE")
	w.group = w.group.WithNodes(nil)
	w.group.ID, w.group.OwningObject = group.ID("test", "dev", "web", 1), nil
	w.commit(group.NewEvent("", &v1.NodeGroupRestored{}))
	assert.Equal(t, reasonOutOfDate, w.settle())
	assert.False(t, w.owns())
}

func TestAnotherInstallationsObjectIsLeftAlone(t *testing.T) {
	for _, annotation := range []string{group.AnnotationInstallation, group.AnnotationCluster} {
		w := owning(t, "DELETE")
		w.annotate(annotation, "other")
		w.apply(1, "DELETE")
		w.delete()
		before, _ := json.Marshal(w.object)
		w.settle()
		after, _ := json.Marshal(w.object)
		assert.JSONEq(t, string(before), string(after))
		assert.Equal(t, 3, w.size())
		assert.Nil(t, w.group.OwningObject)
	}
}

// The controller takes a random number of steps between two happenings, which is what a crash at any point comes to.
func TestOnlyAUsersDeletionEverDeletesAGroup(t *testing.T) {
	var meant, lost int
	seeded.Check(t, 1000, func(t *rapid.T) {
		w := newWorld(t)
		var backup *kube.NodeGroup
		// byUser has the objects that a user deleted.
		var byUser []types.UID
		for range 25 {
			switch happening := rapid.IntRange(0, 9).Draw(t, "happening"); {
			case w.definition.DeletionTimestamp != nil && (w.object == nil || happening == 0):
				// With the object still there, this is a forced removal.
				w.define()
			case happening < 4 && w.definition.DeletionTimestamp == nil:
				w.apply(rapid.IntRange(-1, 5).Draw(t, "nodes"), rapid.SampledFrom([]string{"DELETE", "DELETE", "PREVENT", "ABANDON"}).Draw(t, "policy"))
			case w.object == nil:
			case happening == 4 && !w.terminating():
				byUser = append(byUser, w.object.UID)
				w.delete()
			case happening == 5:
				w.definition.DeletionTimestamp = new(metav1.Now())
				w.delete()
				lost++
			case happening == 6:
				w.object = nil
			case happening == 7 && w.definition.DeletionTimestamp == nil:
				backup = w.object.DeepCopy()
			case happening == 8 && backup != nil:
				w.object = backup.DeepCopy()
			case happening == 9 && w.group != nil && w.group.Deleting():
				w.group = nil
			}
			for range rapid.IntRange(0, 4).Draw(t, "steps") {
				deletions, before := len(w.deleted), w.situation
				w.step()
				if len(w.deleted) > deletions {
					meant++
					require.Contains(t, byUser, before.object.UID)
					policy := readManifest(before.object).Message.GetSpec().GetDeletionPolicy()
					require.NotEqual(t, v1.NodeGroupSpec_PREVENT, policy)
					require.Equal(t, policy == v1.NodeGroupSpec_ABANDON, w.deleted[deletions].GetAbandon())
				}
				if w.group != nil && before.group != nil && !proto.Equal(w.group.Spec, before.group.Spec) {
					// Any generation may protect its group from its own deletion, and change nothing else.
					protected := proto.CloneOf(before.group.Spec)
					protected.DeletionPolicy = v1.NodeGroupSpec_PREVENT
					if before.terminating() && proto.Equal(w.group.Spec, protected) {
						continue
					}
					require.GreaterOrEqual(t, before.object.Generation, before.owner().GetGeneration(), "an older generation changed the spec")
				}
			}
		}
		w.settle()
		require.True(t, w.owner() == nil || w.owns(), "the group belongs to an object that is gone")
		require.True(t, w.object == nil || slices.Contains(w.object.Finalizers, finalizer))
	})
	assert.Greater(t, meant, 50)
	assert.Greater(t, lost, 100)
}
