package sheet

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// maxMiB is a pebibyte, far above any VM.
const maxMiB = 1 << 30

var (
	// eitherWay is a number such as 1,024, whose mark may group thousands or start decimals.
	eitherWay = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	// The forms with a decimal point, and with a decimal comma. Groups of two are India's.
	pointForm = regexp.MustCompile(`^(\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?(e[-+]?\d+)?$`)
	commaForm = regexp.MustCompile(`^(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?(e[-+]?\d+)?$`)
)

// marks is the decimal marks that a table's unambiguous numbers have shown.
type marks struct{ point, comma bool }

func (m *marks) learn(cell string) {
	if !strings.ContainsAny(cell, ".,") {
		return
	}
	digits, _ := splitUnit(cell)
	if point, comma := pointForm.MatchString(digits), commaForm.MatchString(digits); point != comma {
		m.point, m.comma = m.point || point, m.comma || comma
	}
}

// splitUnit drops the spaces and apostrophes that group digits, and returns a unit in MiB, or 0.
func splitUnit(cell string) (digits string, unit float64) {
	digits = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '\'' || r == '’' {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKC.String(cell))
	number := strings.TrimRightFunc(digits, unicode.IsLetter)
	if unit = units[digits[len(number):]]; unit != 0 {
		digits = number
	}
	return strings.TrimPrefix(digits, "+"), unit
}

// number reads a cell, in MiB if it is a size.
func (r Row) number(column *Column) (value float64, known bool) {
	if whole, err := strconv.ParseUint(r.Text(column), 10, 63); err == nil {
		return float64(whole) * r.table.places[column].unit, true
	}
	if r.word(column) == "" && !strings.HasPrefix(r.Text(column), "###") || r.word(column) == "none" {
		return 0, false
	}
	digits, unit := splitUnit(r.Text(column))
	if unit == 0 || column.Kind != Size {
		unit = r.table.places[column].unit
	}
	point, comma := pointForm.MatchString(digits), commaForm.MatchString(digits)
	if eitherWay.MatchString(digits) {
		switch m := r.table.marks; {
		case m.point != m.comma:
			point, comma = m.point, m.comma
		case !m.point && unit <= 1:
			// No number here has decimals, and RVTools writes none in MiB.
			point, comma = strings.Contains(digits, ","), strings.Contains(digits, ".")
		default:
			r.fail(column, "the sheet does not show whether that mark groups thousands or starts decimals: write it without the mark, or with other than three decimals")
			return 0, false
		}
	}
	switch {
	case point:
		digits = strings.ReplaceAll(digits, ",", "")
	case comma:
		digits = strings.ReplaceAll(strings.ReplaceAll(digits, ".", ""), ",", ".")
	default:
		r.fail(column, "write a number that is not negative, or leave it empty")
		return 0, false
	}
	value, _ = strconv.ParseFloat(digits, 64) // an overflow gives +Inf, which the callers refuse
	return value * unit, true
}

// Count reads a whole number of at most limit. A Size is counted in MiB.
func (r Row) Count(column *Column, limit int64) (int64, bool) {
	value, known := r.number(column)
	rounded := known && r.table.places[column].unit != 1 || strings.ContainsAny(r.Text(column), "bB")
	if known && (value > float64(limit) || !rounded && math.Abs(value-math.Round(value)) > 1e-6) {
		r.fail(column, fmt.Sprintf("that reads as %g, and a whole number up to %d is needed", value, limit))
		return 0, false
	}
	return int64(math.Round(value)), known
}

// Bytes reads a Size.
func (r Row) Bytes(column *Column) (int64, bool) {
	mib, known := r.number(column)
	if mib > maxMiB {
		r.fail(column, "that is more than a pebibyte: check its unit")
		return 0, false
	}
	return int64(math.Round(mib * (1 << 20))), known
}
