package execution

import (
	"context"
	"errors"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"
)

func TestARequestCutShortByACancelIsACancelAndNoFault(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := temporal.NewCanceledError()
	broken := &url.Error{Op: "Post", Err: cause}
	require.NotErrorIs(t, new(Run).classify(ctx, broken, 1), context.Canceled)
	cancel(cause)
	require.ErrorIs(t, new(Run).classify(ctx, broken, 1), context.Canceled)
	require.ErrorIs(t, new(Run).classify(ctx, errors.New("EOF"), 1), context.Canceled)
}
