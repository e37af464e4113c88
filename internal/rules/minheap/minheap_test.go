package minheap_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/rules/minheap"
)

func TestTheLeastItemIsFirstAndEachKnowsItsIndex(t *testing.T) {
	type item struct{ value, index int }
	random := rand.New(rand.NewPCG(1, 0))
	h := minheap.Heap[*item]{Compare: func(a, b *item) int { return cmp.Compare(a.value, b.value) }, Moved: func(it *item, i int) { it.index = i }}
	for range 2000 {
		h.Add(&item{value: random.IntN(100)})
		changed := h.Items[random.IntN(len(h.Items))]
		changed.value = random.IntN(100)
		h.Fix(changed.index)
		require.Equal(t, slices.MinFunc(h.Items, h.Compare).value, h.Items[0].value)
		if taken := h.Items[random.IntN(len(h.Items))]; random.IntN(20) > 0 {
			require.Same(t, taken, h.Take(taken.index))
			require.Equal(t, -1, taken.index)
		}
	}
}
