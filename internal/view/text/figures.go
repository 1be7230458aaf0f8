package text

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Count gives a number with its noun, which takes an s in the plural.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// MiB gives a size in the largest binary unit that it fills, rounded up to a tenth.
func MiB(mib int64) string {
	unit, size := "MiB", int64(1)
	for _, larger := range []string{"GiB", "TiB", "PiB"} {
		if mib >= size<<10 {
			unit, size = larger, size<<10
		}
	}
	tenths := (mib*10 + size - 1) / size
	return strings.TrimSuffix(fmt.Sprintf("%d.%d", tenths/10, tenths%10), ".0") + " " + unit
}

// Minutes gives an estimate to the nearest minute, as in 2h05m.
func Minutes(d time.Duration) string {
	switch m := int64(d.Round(time.Minute) / time.Minute); {
	case d > 0 && m == 0:
		return "1m"
	case m < 60:
		return fmt.Sprintf("%dm", m)
	case m%60 == 0:
		return fmt.Sprintf("%dh", m/60)
	default:
		return fmt.Sprintf("%dh%02dm", m/60, m%60)
	}
}
