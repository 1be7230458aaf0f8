package sheet

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Row is one row of a Table. A cell that cannot be read counts as empty, and sets the table's Err.
type Row struct {
	// Number is the row's as a spreadsheet shows it.
	Number int
	table  *Table
	cells  []string
}

// Errorf returns an error that names the sheet and the row.
func (r Row) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s, row %d: %s", r.table.Where, r.Number, fmt.Sprintf(format, args...))
}

// Skip notes that the row was not used, and why.
func (r Row) Skip(why string) { r.table.skip(r.Number, why) }

func (r Row) fail(column *Column, fix string) {
	if r.table.err == nil {
		r.table.err = r.Errorf("%s is %.80q: %s", r.table.places[column].title, r.Text(column), fix)
	}
}

// Same reports whether two rows of a table agree in all the columns that were read.
func (r Row) Same(other Row) bool { return slices.Equal(r.cells, other.cells) }

// Text returns a cell as it is, or "" if the sheet has no such column.
func (r Row) Text(column *Column) string {
	if p := r.table.places[column]; p != nil {
		return r.cells[p.slot]
	}
	return ""
}

// nothing holds what people and spreadsheets write for no value.
var nothing = []string{"-", "--", "–", "—", "?", "n/a", "n.a.", "null", "nan", "#n/a", "#nv", "#value!", "#ref!", "#div/0!", "#name?", "#num!", "#null!"}

// Value is Text, but empty for a stand-in such as N/A.
func (r Row) Value(column *Column) string {
	text := r.Text(column)
	if len(text) <= len("#value!") && slices.Contains(nothing, strings.ToLower(text)) {
		return ""
	}
	return text
}

// word is the Key of a cell that holds one of a few words or a number, where more stand-ins can be told from values.
func (r Row) word(column *Column) string {
	if key := Key(r.Value(column)); key != "na" && key != "unknown" && key != "tbd" {
		return key
	}
	return ""
}

// Choice looks a cell's Key up. hint says what the cell may hold.
func Choice[T any](r Row, column *Column, choices map[string]T, hint string) (value T, known bool) {
	word := r.word(column)
	if value, known = choices[word]; !known && word != "" {
		r.fail(column, "write "+hint+", or leave it empty")
	}
	return value, known
}

// truths has the words of Excel's and LibreOffice's translations too.
var truths = func() map[string]bool {
	words := map[string]bool{}
	for word := range strings.FieldsSeq("true t yes y on enabled x 1 wahr ja vrai oui verdadero sí si vero verdadeiro sim waar sant sann sand tosi prawda pravda igaz doğru истина да") {
		words[word] = true
	}
	for word := range strings.FieldsSeq("false f no n off disabled 0 falsch nein faux non falso não onwaar nee falskt usann falsk epätosi fałsz nepravda hamis yanliş yanlış ложь нет") {
		words[word] = false
	}
	return words
}()

// Bool reads a cell as true or false.
func (r Row) Bool(column *Column) (value, known bool) {
	switch r.Text(column) {
	case "✓", "✔", "1.0", "1,0":
		return true, true
	case "✗", "✘", "0.0", "0,0":
		return false, true
	}
	return Choice(r, column, truths, "True or False")
}

var sumLabel = regexp.MustCompile(`(?i)^((grand|sub)[- ]?)?(totals?|totale|totaal|sum|summe|gesamt|gesamtergebnis|итого):?$`)

// IsSum reports whether a cell labels a row of sums.
func IsSum(cell string) bool { return sumLabel.MatchString(cell) }
