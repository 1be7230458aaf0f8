package sheet

import (
	"bytes"
	"encoding/csv"
	"unicode/utf8"

	"github.com/vmferry/vmferry/internal/view/text"
)

// CSV returns a file in which a spreadsheet finds no formulas.
func CSV(rows [][]string) []byte {
	var out bytes.Buffer
	writer := csv.NewWriter(&out)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = text.Cell(cell)
		}
		_ = writer.Write(cells) // a Buffer takes anything
	}
	writer.Flush()
	if utf8.RuneCount(out.Bytes()) == out.Len() {
		return out.Bytes()
	}
	// Without the mark, Excel reads UTF-8 in the local code page.
	return append([]byte("\ufeff"), out.Bytes()...)
}
