package vsphere

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestALongNameIsCutBetweenCharactersAndEscapes(t *testing.T) {
	fits := strings.Repeat("a", maxName-len("-retired-vm-42"))
	for name, want := range map[string]string{
		"web":              "web",
		fits + "b":         fits,
		fits[1:] + "é":     fits[1:],
		fits[2:] + "%2f":   fits[2:],
		fits[3:] + "%2fxx": fits[3:] + "%2f",
	} {
		assert.Equal(t, want+"-retired-vm-42", quarantineName(name, "vm-42"))
	}
}
