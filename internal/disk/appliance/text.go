package appliance

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

const sectorSize = 512

// readHead returns as much of a file's first sector as it has.
func readHead(file *io.SectionReader) []byte {
	head := make([]byte, sectorSize)
	n, _ := file.ReadAt(head, 0) // a file that cannot be read fails where it is used
	return head[:n]
}

// readText returns an error that goes after the file's name.
func readText(file *io.SectionReader, limit int64) (string, error) {
	if file.Size() > limit {
		return "", fmt.Errorf("is %d bytes long, and the limit is %d MiB", file.Size(), limit>>20)
	}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, file.Size()))
	if err != nil {
		return "", fmt.Errorf("cannot be read: %w", err)
	}
	return decodeText(data), nil
}

// decodeText reads what editors save: UTF-8, UTF-16 with or without a mark, or Windows' own code page, with any line ends.
func decodeText(data []byte) string {
	from := encoding.Nop
	switch start := string(data[:min(len(data), 2)]); {
	case start == "\xff\xfe" || len(start) == 2 && start[0] != 0 && start[1] == 0:
		from = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case start == "\xfe\xff" || len(start) == 2 && start[0] == 0 && start[1] != 0:
		from = unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case !utf8.Valid(data):
		from = charmap.Windows1252
	}
	decoded, _ := from.NewDecoder().Bytes(data) // these replace what they cannot read
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.Trim(string(decoded), "\ufeff\x1a"))
}

func isXML(head []byte) bool {
	text := strings.TrimSpace(decodeText(head))
	return strings.HasPrefix(text, "<?xml") || strings.HasPrefix(text, "<") && strings.Contains(text, "Envelope")
}
