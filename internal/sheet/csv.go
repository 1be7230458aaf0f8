package sheet

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
)

const separators = ",;\t|"

func textSheet(path, encoding string, read func() ([]byte, error)) Sheet {
	name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	return Sheet{Name: name, Where: path, scan: func(schema Schema, b *builder) error {
		data, err := read()
		if err != nil {
			return err
		}
		text, assumed, err := decode(data, encoding)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if assumed {
			b.table.Notes = append(b.table.Notes, path+" is not UTF-8, and was read as Windows-1252. If names look wrong, give --encoding.")
		}
		text = strings.TrimRight(strings.TrimPrefix(text, "\ufeff"), "\x1a\x00")
		b.delimited, b.unended = true, !strings.HasSuffix(text, "\n") && !strings.HasSuffix(text, "\r")
		records := splitter{text: text, separator: pickSeparator(text, schema)}
		for number := 1; records.text != ""; number++ {
			cells, err := records.next()
			if err != nil {
				return fmt.Errorf("%s, row %d: %w", path, number, err)
			}
			if err := b.add(number, cells); err != nil {
				return err
			}
		}
		return nil
	}}
}

// pickSeparator returns the one under which some early row has the most of the schema's headers.
func pickSeparator(text string, schema Schema) byte {
	best, most := separators[0], 0
	headers := schema.headers()
	for _, separator := range []byte(separators) {
		records := splitter{text: text[:min(len(text), 1<<20)], separator: separator}
		for seen := 0; seen < headerSearch && records.text != ""; {
			cells, err := records.next()
			if err != nil {
				break
			}
			if score := headers.score(cells); score > most {
				best, most = separator, score
			}
			if !blank(cells) {
				seen++
			}
		}
	}
	return best
}

// splitter cuts text into records. encoding/csv either refuses a quote in an
// unquoted note, or, with LazyQuotes, lets one swallow the rows that follow.
type splitter struct {
	text      string
	separator byte
	cells     []string
}

// next returns a record, which is valid until the next call.
func (s *splitter) next() ([]string, error) {
	s.cells = s.cells[:0]
	for {
		cell, err := s.cell()
		if err != nil {
			return nil, err
		}
		if s.cells = append(s.cells, cell); len(s.cells) > maxColumns {
			return nil, fmt.Errorf("it has more than the limit of %d columns: check that this is the right file", maxColumns)
		}
		if s.text == "" || s.text[0] != s.separator {
			s.text = strings.TrimPrefix(strings.TrimPrefix(s.text, "\r"), "\n")
			return s.cells, nil
		}
		s.text = s.text[1:]
	}
}

func (s *splitter) endsCell(rest string) bool {
	return rest == "" || rest[0] == s.separator || rest[0] == '\n' || rest[0] == '\r'
}

var errOpenQuote = errors.New(`a cell starts with a quote (") that does not end with it: close or remove the quote`)

func (s *splitter) cell() (string, error) {
	if inside, quoted := strings.CutPrefix(strings.TrimLeft(s.text, " "), `"`); quoted {
		end := closingQuote(inside)
		if end < 0 {
			return "", errOpenQuote
		}
		if rest := strings.TrimLeft(inside[end+1:], " "); s.endsCell(rest) {
			s.text = rest
			return strings.ReplaceAll(inside[:end], `""`, `"`), nil
		}
		if strings.ContainsAny(inside[:end], "\r\n") {
			return "", errOpenQuote
		}
		// The quotes are part of the text, as in: "old" server.
	}
	end := 0
	for !s.endsCell(s.text[end:]) {
		end++
	}
	cell := s.text[:end]
	s.text = s.text[end:]
	return cell, nil
}

func closingQuote(text string) int {
	for at := 0; ; at += 2 {
		next := strings.IndexByte(text[at:], '"')
		if next < 0 {
			return -1
		}
		if at += next; !strings.HasPrefix(text[at:], `""`) {
			return at
		}
	}
}
