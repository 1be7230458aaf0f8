package present

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/vmferry/vmferry/api"
)

func TestATargetThatHasNoNameYetShowsItsNamespace(t *testing.T) {
	for want, target := range map[string]api.Target{
		"tenant-shop":        {Namespace: "tenant-shop"},
		"tenant-shop/web-01": {Namespace: "tenant-shop", Name: "web-01"},
	} {
		assert.Equal(t, want, Target(target))
		assert.Equal(t, want, WaveCells(&api.ImportStatus{Target: target})[2])
	}
}
