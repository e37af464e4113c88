package protofile

import (
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	typographicMarks  = "“”„‘’‚«»"
	typographicQuotes = `typographic quotes don't quote anything; use straight ones, " or '`
	noBreakSpace      = "there is a no-break space here, as text from a web page has; replace it with a plain space"
	slashComment      = "JSON has no comments, and those of YAML start with #; remove it"

	// Searching for the line of an error parses the text a dozen times.
	longestSearchedText = 256 << 10
)

// YAML takes these for the start of a long piece of text, and stumbles only further down.
var foreignText = []struct {
	pattern *regexp.Regexp
	message string
}{
	{regexp.MustCompile(`^[ -]*(?:[^\s:#]+:)?\x{a0}`), noBreakSpace},
	{regexp.MustCompile(`^\s*(?://|/\*)`), slashComment},
	{regexp.MustCompile("^```"), "this is a code fence from Markdown; remove it, and the one that closes it"},
}

const linesBack = 3

var yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

// explainYAML turns the parser's error into a place, a cause and a way out. It quotes nothing from the file.
func explainYAML(text string, err error) *refusal {
	parts := yamlError.FindStringSubmatch(err.Error())
	cause, lines := parts[2], strings.SplitAfter(text, "\n")

	// The parser names the line where the enclosing block began, or none. The first lines that fail alike say more.
	index, _ := strconv.Atoi(parts[1])
	index, where := max(index-1, 0), " here or further down"
	if len(text) <= longestSearchedText {
		where = ""
		index = sort.Search(len(lines), func(i int) bool {
			_, other := parseYAML(strings.Join(lines[:i+1], ""))
			return other != nil && other.Error() == err.Error()
		})
	}
	index = min(index, len(lines)-1)
	line := lines[index]
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	at := place{line: index + 1, column: len(indent) + 1}
	tab := strings.IndexByte(indent, '\t')

	for i := max(index-linesBack, 0); i <= index; i++ {
		for _, foreign := range foreignText {
			if foreign.pattern.MatchString(lines[i]) {
				return refuseAt(place{line: i + 1, column: 1}, "%s", foreign.message)
			}
		}
	}
	switch {
	case strings.Contains(cause, "max depth"):
		return tooDeep(at)
	case strings.HasPrefix(cause, "unknown anchor"):
		return refuseAt(at, "an alias%s has no anchor above it; define the anchor with &, or quote a value that starts with *", where)
	case tab >= 0, strings.Contains(cause, "tab character"):
		at.column = max(tab, 0) + 1
		return refuseAt(at, "a line%s is indented with a tab, which YAML forbids; use spaces", where)
	case strings.ContainsRune(line, '\u00a0'):
		return refuseAt(at, noBreakSpace)
	case strings.ContainsAny(line, typographicMarks):
		return refuseAt(at, typographicQuotes)
	default:
		return refuseAt(at, "this is not valid YAML%s: %s; %s", where, cause, wayOutOfSyntax(cause))
	}
}

func wayOutOfSyntax(cause string) string {
	switch {
	case strings.Contains(cause, "','"), strings.Contains(cause, "node content"):
		return "check the commas, and close every bracket"
	case strings.Contains(cause, "end of stream"), strings.Contains(cause, "document indicator"):
		return "close the quote"
	case strings.Contains(cause, "escape"), strings.Contains(cause, "hexdecimal"):
		return "put text with backslashes in single quotes"
	case strings.Contains(cause, "document start"):
		return "put a line with --- between documents"
	case strings.Contains(cause, "control characters"):
		return "remove them"
	case strings.Contains(cause, "YAML document"):
		return "remove the %YAML line"
	default:
		return "check the indentation, put a space after each key's colon, and quote a value that has punctuation"
	}
}

func startsWithTypographicQuote(text string) bool {
	first, _ := utf8.DecodeRuneInString(text)
	return strings.ContainsRune(typographicMarks, first)
}
