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

	// Searching for the line of an error parses the text a dozen times, so longer files go without.
	longestSearchedText = 256 << 10
	// The parser fails up to this many lines below one of the pastedLines.
	pastedLineDistance = 3
)

// hints holds advice for text that matches a pattern. The first match wins.
type hints []struct {
	pattern *regexp.Regexp
	advice  string
}

func (h hints) find(text string) string {
	for _, hint := range h {
		if hint.pattern.MatchString(text) {
			return hint.advice
		}
	}
	return ""
}

// pastedLines matches lines that came along from a web page, a program or a Markdown file.
var pastedLines = hints{
	{regexp.MustCompile(`^[ -]*(?:[^\s:#]+:)?\x{a0}`), noBreakSpace},
	{regexp.MustCompile(`^\s*(?://|/\*)`), slashComment},
	{regexp.MustCompile("^```"), "this is a code fence from Markdown; remove it, and the one that closes it"},
}

// syntaxFixes matches the parser's messages.
var syntaxFixes = hints{
	{regexp.MustCompile(`','|node content`), "check the commas, and close every bracket"},
	{regexp.MustCompile(`end of stream|document indicator`), "close the quote"},
	{regexp.MustCompile(`escape|hexdecimal`), "put text with backslashes in single quotes"},
	{regexp.MustCompile(`document start`), "put a line with --- between documents"},
	{regexp.MustCompile(`control characters`), "remove them"},
	{regexp.MustCompile(`YAML document`), "remove the %YAML line"},
	{regexp.MustCompile(``), "check the indentation, put a space after each key's colon, and quote a value that has punctuation"},
}

var yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

// explainYAML turns the parser's error into a position, a cause and a fix. It quotes nothing from the file.
func explainYAML(text string, err error) *Problem {
	parts := yamlError.FindStringSubmatch(err.Error())
	cause, lines := parts[2], strings.SplitAfter(text, "\n")

	// The parser names only the line where the enclosing block began, if any. The line at fault is the last one of the
	// shortest start of the file that gives the same error.
	blockLine, _ := strconv.Atoi(parts[1])
	index, where := max(blockLine-1, 0), " here or further down"
	if len(text) <= longestSearchedText {
		index, where = sort.Search(len(lines), func(i int) bool {
			_, other := parseYAML(strings.Join(lines[:i+1], ""))
			return other != nil && other.Error() == err.Error()
		}), ""
	}
	index = min(index, len(lines)-1)
	for i := max(index-pastedLineDistance, 0); i <= index; i++ {
		if advice := pastedLines.find(lines[i]); advice != "" {
			return problemAt(position{line: i + 1, column: 1}, "%s", advice)
		}
	}

	line := lines[index]
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	at := position{line: index + 1, column: len(indent) + 1}
	switch tab := strings.IndexByte(indent, '\t'); {
	case strings.Contains(cause, "max depth"):
		return tooDeep(at)
	case strings.HasPrefix(cause, "unknown anchor"):
		return problemAt(at, "an alias%s has no anchor above it; define the anchor with &, or quote a value that starts with *", where)
	case tab >= 0, strings.Contains(cause, "tab character"):
		at.column = max(tab, 0) + 1
		return problemAt(at, "a line%s is indented with a tab, which YAML forbids; use spaces", where)
	case strings.ContainsRune(line, '\u00a0'):
		return problemAt(at, noBreakSpace)
	case strings.ContainsAny(line, typographicMarks):
		return problemAt(at, typographicQuotes)
	default:
		return problemAt(at, "this is not valid YAML%s: %s; %s", where, cause, syntaxFixes.find(cause))
	}
}

func startsWithTypographicQuote(text string) bool {
	first, _ := utf8.DecodeRuneInString(text)
	return strings.ContainsRune(typographicMarks, first)
}
