package pods_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
	"github.com/drover-project/drover/internal/testing/seeded"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestWhatHoldsAPod(t *testing.T) {
	safe := annotated(pods.AnnotationSafeToEvict, "true")
	protect := func(value string) edit { return annotated(pods.AnnotationDoNotDisrupt, value) }
	for name, c := range map[string]struct {
		pod  *corev1.Pod
		want v1.DrainBlocked_Kind
	}{
		"a replica":            {pod: newPod()},
		"a Job's":              {newPod(ownedBy("Job")), v1.DrainBlocked_JOB},
		"a lone pod":           {newPod(bare), v1.DrainBlocked_NO_CONTROLLER},
		"a safe one":           {pod: newPod(bare, safe)},
		"a released one":       {pod: newPod(func(p *corev1.Pod) { pods.Release(p, time.Time{}) })},
		"protected, and safe":  {newPod(safe, protect("true")), v1.DrainBlocked_DO_NOT_DISRUPT},
		"protected by a typo":  {newPod(protect("4 hours")), v1.DrainBlocked_DO_NOT_DISRUPT},
		"not protected":        {pod: newPod(protect("False"))},
		"protected for longer": {newPod(protect("61m")), v1.DrainBlocked_DO_NOT_DISRUPT},
		"protected until now":  {pod: newPod(protect("1h"))},
		"and then a Job's":     {newPod(protect("1h"), ownedBy("Job")), v1.DrainBlocked_JOB},
	} {
		assert.Equal(t, c.want, pods.Hold(c.pod, clockAt(time.Hour)).GetKind(), name)
		assert.Equal(t, c.want, pods.Hold(pods.TrimPod(c.pod), clockAt(time.Hour)).GetKind(), name+", trimmed")
	}
}

func TestADurationEndsAtTheSameMomentHoweverFarTheClocksAreApart(t *testing.T) {
	seeded.Check(t, 500, func(t *rapid.T) {
		minutes := func(label string, least int) time.Duration {
			return time.Duration(rapid.IntRange(least, 600).Draw(t, label)) * time.Minute
		}
		start, limit, age, ahead := time.Unix(1e9, 0), minutes("limit", 1), minutes("age", 0), minutes("ahead", -600)
		pod := newPod(annotated(pods.AnnotationDoNotDisrupt, limit.String()))
		pod.Status.StartTime = new(metav1.NewTime(start.Add(ahead)))
		clock := pods.Clock{Log: &group.Deadlines{Now: start.Add(age)}, Ahead: ahead}

		hold := pods.Hold(pod, clock)
		require.Equal(t, age < limit, hold != nil)
		if hold != nil {
			require.True(t, start.Add(limit).Equal(hold.GetUntil().AsTime()))
			require.True(t, start.Add(limit).Equal(clock.Log.Next), "the drainer wakes then")
		}
	})
}
