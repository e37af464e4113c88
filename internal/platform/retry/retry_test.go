package retry_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/platform/retry"
)

var errAway = errors.New("away")

func TestUntilOutlastsALongAbsenceAndNoticesItsEndSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back := time.Now().Add(20 * time.Minute)
		noticed, err := retry.Until(t.Context(), "a test", func() (time.Time, error) {
			if time.Now().Before(back) {
				return time.Time{}, errAway
			}
			return time.Now(), nil
		})
		require.NoError(t, err)
		require.WithinDuration(t, back, noticed, 8*time.Second)
	})
}

func TestUntilEndsWithAPermanentErrorOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := retry.Until(ctx, "a test", func() (any, error) { return nil, retry.Permanent(errAway) })
		require.Equal(t, errAway, err)
		_, err = retry.Until(ctx, "a test", func() (any, error) { return nil, errAway })
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}
