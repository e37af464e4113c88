package memory_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/kube/memory"
)

// saved returns options with a new state file, which holds the content unless that is empty.
func saved(t *testing.T, content string) memory.Options {
	opts := slow
	opts.StateFile = filepath.Join(t.TempDir(), "cluster.jsonl")
	if content != "" {
		require.NoError(t, os.WriteFile(opts.StateFile, []byte(content), 0o600))
	}
	return opts
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// afterKill opens what a kill at this instant would leave of a cluster.
func afterKill(t *testing.T, opts memory.Options) world {
	return open(t, saved(t, read(t, opts.StateFile)))
}

func (w world) dump() string {
	data, err := json.Marshal([]any{w.Nodes(), w.Pods(), w.Evictions()})
	require.NoError(w.t, err)
	return string(data)
}

func TestAClusterCarriesOnAfterCloseOrAKill(t *testing.T) {
	for name, restart := range map[string]func(*testing.T, world, memory.Options) world{
		"close": func(t *testing.T, w world, opts memory.Options) world {
			require.NoError(t, w.Close())
			return open(t, opts)
		},
		"kill": func(t *testing.T, _ world, opts memory.Options) world {
			pass(time.Second)
			return afterKill(t, opts)
		},
	} {
		t.Run(name, func(t *testing.T) {
			opts := saved(t, "")
			simulate(t, opts, func(t *testing.T, w world) {
				w.addNode("a")
				w.apply(shop(t))
				pass(startTime)
				require.NoError(t, w.evict(w.Pods()[2]))
				before := w.dump()

				w = restart(t, w, opts)

				require.JSONEq(t, before, w.dump())
				require.Equal(t, times(4, "unchanged"), w.apply(shop(t)))
				pass(startTime)
				require.Equal(t, map[string]int{"Running": 5}, w.statuses())
			})
		})
	}
}

func TestAKillLosesNoChangeOfANodeAndNoManifest(t *testing.T) {
	opts := saved(t, "")
	simulate(t, opts, func(t *testing.T, w world) {
		w.addNode("gone")
		w.apply(deployment("web", 2, container))
		w.addNode("kept")
		w.deleteNode("gone")
		w.editNode("kept", inZone("west"))
		stale := w.Nodes()[0]

		w = afterKill(t, opts)

		require.Len(t, w.Nodes(), 1)
		require.Equal(t, stale.ObjectMeta.String(), w.Nodes()[0].ObjectMeta.String())
		require.Equal(t, map[string]int{"kept": 2}, w.spread())
		w.editNode("kept", cordoned)
		require.True(t, apierrors.IsConflict(w.PatchNode(t.Context(), stale, stale)))
	})
}

func TestNodesThatArriveDuringASaveAreKept(t *testing.T) {
	opts := saved(t, "")
	w := open(t, opts)
	var saves sync.WaitGroup
	for i := range 20 {
		saves.Go(func() {
			_, err := w.Apply(pod(fmt.Sprint("p", i), container))
			assert.NoError(t, err)
		})
		for j := range 5 {
			w.addNode(fmt.Sprint("n", i, "-", j))
		}
		require.Len(t, afterKill(t, opts).Nodes(), 5*(i+1))
	}
	saves.Wait()
}

func TestFormat1StillOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := open(t, saved(t, read(t, "testdata/format-1.jsonl")))

		require.Equal(t, map[string]int{"gpu-a": 6, "gpu-c": 1}, w.spread())
		require.True(t, w.Nodes()[0].Spec.Unschedulable)
		require.EqualValues(t, 1, w.Evictions())
		require.Equal(t, times(4, "unchanged"), w.apply(shop(t)))
		attachments, err := w.WatchAttachments(t.Context(), nil)
		require.NoError(t, err)
		require.Len(t, attachments.Indexed("gpu-a"), 1)
		claims, err := w.WatchClaims(t.Context(), nil)
		require.NoError(t, err)
		require.Equal(t, "disk", claims.Get("shop/data").Spec.VolumeName)

		pass(startTime)
		require.Equal(t, map[string]int{"Running": 6}, w.statuses())
		require.NoError(t, w.evict(w.Pods()[3]))
		web := w.Pods()[3:]
		require.ErrorIs(t, w.evict(web[slices.IndexFunc(web, isReady)]), kube.ErrRefusedByBudget)
	})
}

func TestAChangeThatWasCutShortIsDropped(t *testing.T) {
	for _, tail := range []string{`{"deletedNode":"gpu-`, "\x00\x00\x00", `{"node":{"meta{"node":{}}`} {
		require.Len(t, open(t, saved(t, read(t, "testdata/format-1.jsonl")+tail)).Nodes(), 2)
	}
}

func TestAStateFileThatCannotBeReadIsLeftAlone(t *testing.T) {
	lines := strings.SplitAfter(read(t, "testdata/format-1.jsonl"), "\n")
	for want, content := range map[string]string{
		"it has format 2":           `{"format": 2}`,
		"line 1: invalid character": "garbage",
		"line 4: EOF":               strings.Join(lines[:3], ""),
		"line 2: it holds nothing":  lines[0] + "{}",
	} {
		opts := saved(t, content)
		_, err := memory.New(t.Context(), opts)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, opts.StateFile)
		require.Equal(t, content, read(t, opts.StateFile))
	}
}

func TestAFailedSaveIsReportedByClose(t *testing.T) {
	opts := saved(t, "")
	cluster, err := memory.New(t.Context(), opts)
	require.NoError(t, err)
	require.NoError(t, os.RemoveAll(filepath.Dir(opts.StateFile)))
	require.ErrorContains(t, cluster.Close(), "save the embedded cluster")
}

func TestAClusterStopsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cluster, err := memory.New(ctx, saved(t, ""))
		require.NoError(t, err)

		cancel()
		synctest.Wait()

		require.True(t, apierrors.IsServiceUnavailable(cluster.CreateNode(t.Context(), &corev1.Node{})))
		require.NoError(t, cluster.Close())
	})
}
