package cli

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/starter"
)

func TestAStatusThatIsGoneOrUnreadableHidesNoOther(t *testing.T) {
	errs := map[string]error{"expired": fmt.Errorf("find: %w", api.Errorf(api.CodeImportNotFound, "gone")), "stuck": starter.ErrNoWorker}
	read := func(id string) (string, error) { return "status of " + id, errs[id] }

	found, missed := statuses([]string{"first", "expired", "stuck", "last"}, read)
	assert.Equal(t, []string{"status of first", "status of last"}, found)
	assert.Equal(t, []unread{{ID: "stuck", Reason: starter.ErrNoWorker.Error()}}, missed)

	found, missed = statuses([]string{"expired"}, read)
	assert.Equal(t, []string{}, found, "a list in JSON, and not null")
	assert.Empty(t, missed)
}
