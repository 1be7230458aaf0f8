package plan

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// roles are the words for tiers, in the order of starting.
var roles = []string{
	"infra infrastructure directory ad dc dns",
	"db database databases data sql storage",
	"cache queue mq middleware",
	"app apps application api backend back-end service worker",
	"web frontend front-end ui presentation",
	"lb proxy loadbalancer load-balancer gateway",
}

var numbered = regexp.MustCompile(`^(?:tier|wave|welle|vague|t|w)?[-_ #]*(\d{1,9}(?:[.,]\d+)?(?:e\+?\d\d?)?)\.?$`)

func number(text string) (int, bool) {
	parts := numbered.FindStringSubmatch(fold(norm.NFKC.String(text)))
	if parts == nil {
		return 0, false
	}
	n, err := strconv.ParseFloat(strings.Replace(parts[1], ",", ".", 1), 64)
	return int(n), err == nil && n < 1e9 && n == math.Trunc(n)
}

// tierRank puts a VM with no tier last.
func tierRank(tier string) (rank int, isNumber, ok bool) {
	if tier == "" {
		return math.MaxInt, false, true
	}
	if n, ok := number(tier); ok {
		return n, true, true
	}
	word := strings.TrimSuffix(fold(norm.NFKC.String(tier)), ".")
	word = strings.ReplaceAll(strings.TrimSuffix(strings.TrimSuffix(word, " tier"), " server"), " ", "-")
	rank = slices.IndexFunc(roles, func(words string) bool { return slices.Contains(strings.Fields(words), word) })
	return rank, false, rank >= 0
}

// label is one of the sheet's waves.
type label struct {
	text string
	// key is its number with two digits or more, or else its text.
	key  string
	rank int
}

// compare puts no wave after every wave.
func (l *label) compare(other *label) int {
	if l == nil || other == nil {
		return one(l == nil) - one(other == nil)
	}
	return cmp.Compare(l.rank, other.rank)
}

type labels map[string]*label

func labelKey(text string) string {
	if n, ok := number(text); ok {
		return twoDigits(n)
	}
	return strings.TrimLeft(strings.TrimPrefix(fold(text), "wave"), "-_ ")
}

func twoDigits(n int) string { return strings.Repeat("0", one(n < 10)) + strconv.Itoa(n) }

func (ls labels) of(text string) *label { return ls[labelKey(text)] }

var digits = regexp.MustCompile(`\d+`)

// newLabels orders the waves that start with a number (2, 2b, 10, 2027-03-06) by it. One
// that does not (Pilot, Last) goes before them if the sheet has it above them all, and otherwise after.
func newLabels(rows []Row) labels {
	ls := labels{}
	var before, counted, after []*label
	for _, row := range rows {
		key := labelKey(row.Wave)
		if key == "" || ls[key] != nil {
			continue
		}
		switch ls[key] = (&label{text: row.Wave, key: key}); {
		case key[0] >= '0' && key[0] <= '9':
			counted = append(counted, ls[key])
		case counted == nil || strings.HasPrefix(key, "pilot"):
			before = append(before, ls[key])
		default:
			after = append(after, ls[key])
		}
	}
	padded := func(l *label) string {
		return digits.ReplaceAllStringFunc(l.key, func(n string) string { return strings.Repeat("0", max(0, 12-len(n))) + n })
	}
	slices.SortStableFunc(counted, func(a, b *label) int { return strings.Compare(padded(a), padded(b)) })
	for i, l := range slices.Concat(before, counted, after) {
		l.rank = i
	}
	return ls
}
