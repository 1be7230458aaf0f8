package sheet

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// decode returns a file's text, and whether its encoding had to be assumed.
func decode(data []byte, asked string) (text string, assumed bool, err error) {
	from := unicodeForm(data)
	if from == nil && asked != "" {
		if from, err = htmlindex.Get(asked); err != nil {
			return "", false, fmt.Errorf("there is no encoding %q: use a name such as windows-1251 or shift_jis", asked)
		}
	}
	if from != nil {
		if data, err = from.NewDecoder().Bytes(data); err != nil {
			return "", false, err
		}
	}
	if utf8.Valid(data) {
		return string(data), false, nil
	}
	// Line by line, because rows get pasted in from files in another encoding.
	var out strings.Builder
	for line := range bytes.Lines(bytes.TrimPrefix(data, []byte("\ufeff"))) {
		if !utf8.Valid(line) {
			line, _ = charmap.Windows1252.NewDecoder().Bytes(line) // it takes any byte
		}
		out.Write(line)
	}
	return out.String(), true, nil
}

// unicodeForm recognises UTF-16 and UTF-32 by their mark, and UTF-16 also by the zero half of its ASCII.
func unicodeForm(data []byte) encoding.Encoding {
	var zeros [2]int
	start := data[:min(len(data), 512)]
	for i, b := range start {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")), bytes.HasPrefix(data, []byte("\x00\x00\xfe\xff")):
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case bytes.HasPrefix(data, []byte("\xff\xfe")), zeros[1] > len(start)/4:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(data, []byte("\xfe\xff")), zeros[0] > len(start)/4:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return nil
}
