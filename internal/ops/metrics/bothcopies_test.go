package metrics

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/ops/bothcopies"
)

func TestASlowSearchHoldsNoScrapeUpAndIsNotRepeatedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		searches := 0
		s := &search{find: func(context.Context, []bothcopies.Candidate) ([]bothcopies.Pair, error) {
			time.Sleep(20 * time.Second)
			searches++
			return make([]bothcopies.Pair, searches), nil
		}}
		scrape := func(after time.Duration) (int, error) {
			time.Sleep(after)
			ctx, cancel := context.WithTimeout(t.Context(), readTimeout)
			defer cancel()
			return s.latest(ctx, nil)
		}
		_, err := scrape(0)
		require.ErrorIs(t, err, errNotSearched, "what is not known is not zero")
		var counts []int
		for range 5 {
			count, err := scrape(time.Minute)
			require.NoError(t, err)
			counts = append(counts, count)
		}
		assert.Equal(t, []int{1, 1, 1, 1, 2}, counts)
	})
}
