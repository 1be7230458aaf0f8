// Package text keeps words that came from outside, such as a VM's name, from
// being read as markup or as commands.
package text

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// Terminal spells out control and direction-changing characters.
func Terminal(s string) string {
	var out strings.Builder
	for _, r := range s {
		if steersTerminal(r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func steersTerminal(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>&|~!#@]|://|(?i:www\\.)")

// Markdown escapes what would start emphasis, a link, a tag or a table cell.
func Markdown(s string) string {
	return markup.ReplaceAllStringFunc(Terminal(s), func(found string) string {
		if len(found) == 1 {
			return `\` + found
		}
		// A zero-width space is the only thing that stops automatic links.
		return found[:1] + "\u200b" + found[1:]
	})
}

// formula matches where a spreadsheet would start one. A semicolon starts a new cell in much of Europe.
var formula = regexp.MustCompile(`(^|;)([\s\p{Z}"]*[-=+@＝＋－＠])`)

// Cell keeps a spreadsheet that opens a CSV file from taking s for a formula.
func Cell(s string) string { return formula.ReplaceAllString(Terminal(s), "$1'$2") }

// JSON escapes, in an encoded document, the characters that Terminal spells out and that JSON lets through.
func JSON(document string) string {
	raw := func(r rune) bool { return r > '~' && steersTerminal(r) }
	if !strings.ContainsFunc(document, raw) {
		return document
	}
	var out strings.Builder
	for _, r := range document {
		if raw(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

var shellWord = regexp.MustCompile(`^[-\w./:=@,+]+$`)

// Shell quotes s, if it needs it, as one word of a POSIX shell command.
func Shell(s string) string {
	if shellWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
