package sheet

import (
	"archive/zip"
	"bufio"
	"bytes"
	"encoding/xml"
	"io/fs"
	"path"
)

// tooManyRows tells, many times faster than parsing would, that a worksheet has more than
// limit rows with values. Where it cannot tell it says no, and the parser keeps the limit.
func tooManyRows(archive *zip.Reader, name string, limit int) bool {
	part, err := archive.Open(worksheetPart(archive, name))
	if err != nil {
		return false
	}
	defer func() { _ = part.Close() }()
	rows := bufio.NewScanner(part)
	rows.Buffer(make([]byte, 1<<20), 1<<20)
	rows.Split(func(data []byte, _ bool) (int, []byte, error) {
		if row, _, found := bytes.Cut(data, []byte("</row>")); found {
			return len(row) + len("</row>"), row, nil
		}
		return 0, nil, nil
	})
	for limit >= 0 && rows.Scan() {
		if row := rows.Bytes(); bytes.Count(row, []byte("</v>")) > bytes.Count(row, []byte("<v></v>")) || bytes.Contains(row, []byte("</t>")) {
			limit--
		}
	}
	return limit < 0
}

// worksheetPart returns where in the archive a sheet is, or "".
func worksheetPart(archive *zip.Reader, name string) string {
	var index struct {
		Sheets []struct {
			Name string `xml:"name,attr"`
			ID   string `xml:"id,attr"`
		} `xml:"sheets>sheet"`
		Relationships []struct {
			ID     string `xml:"Id,attr"`
			Target string `xml:"Target,attr"`
		} `xml:"Relationship"`
	}
	for _, part := range []string{"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} {
		if data, err := fs.ReadFile(archive, part); err != nil || xml.Unmarshal(data, &index) != nil {
			return ""
		}
	}
	for _, sheet := range index.Sheets {
		for _, relationship := range index.Relationships {
			if sheet.Name == name && sheet.ID == relationship.ID {
				return path.Join("xl/worksheets", path.Base(relationship.Target))
			}
		}
	}
	return ""
}
