package resetmask

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
)

// An SDK's mask for a whole group has under 1,000 bytes and 100 steps, and is 6 deep.
const (
	maxBytes = 16 << 10
	maxDepth = 32
	maxSteps = 4096
)

const spaces = " \t\r\n"

var (
	plainName  = regexp.MustCompile(`^\w+`)
	quotedName = regexp.MustCompile(`^"(?:[^"\\]|\\.)*"`)
)

// Parse reads a mask such as `a, b.c, d.0, e.(f,g.h).i, j.*.k, l."m/n"`. Empty text names nothing.
//
//	paths = path {"," path}
//	path  = part {"." part}
//	part  = name | JSON string | "*" | "(" [paths] ")"
func Parse(text string) (Mask, error) {
	if len(text) > maxBytes {
		return Mask{}, fmt.Errorf("the reset mask has %d bytes, and the limit is %d; group its paths as a.(b,c)", len(text), maxBytes)
	}
	p := parser{text: text, rest: strings.TrimLeft(text, spaces)}
	if p.rest == "" {
		return Mask{}, nil
	}
	root := []*pathNode{{}}
	if _, err := p.paths(root); err != nil {
		return Mask{}, err
	}
	if p.rest != "" {
		return Mask{}, p.want(`"." or ","`)
	}
	return Mask{positions: root}, nil
}

// parser builds the tree as it reads. Each rule takes the nodes that it starts from, and returns those that it ends at.
type parser struct {
	text, rest string
	open       int
	steps      int
}

func (p *parser) paths(from []*pathNode) ([]*pathNode, error) {
	var ends []*pathNode
	for more := true; more; more = p.take(",") {
		end, err := p.path(from)
		if err != nil {
			return nil, err
		}
		ends = append(ends, end...)
	}
	return ends, nil
}

func (p *parser) path(from []*pathNode) (_ []*pathNode, err error) {
	for more := true; more; more = p.take(".") {
		if from, err = p.part(from); err != nil {
			return nil, err
		}
	}
	return from, nil
}

func (p *parser) part(from []*pathNode) ([]*pathNode, error) {
	// Groups multiply: each (a,b) in a row doubles the paths.
	if p.steps += len(from); p.steps > maxSteps {
		return nil, fmt.Errorf("the reset mask expands to more than %d names; name fewer fields, or use *", maxSteps)
	}
	if p.take("(") {
		return p.group(from)
	}
	if p.take("*") {
		return advance(from, (*pathNode).anyChild)
	}
	name, err := p.name()
	if err != nil {
		return nil, err
	}
	return advance(from, func(s *pathNode) *pathNode { return s.child(name) })
}

func (p *parser) group(from []*pathNode) ([]*pathNode, error) {
	if p.take(")") {
		return from, nil
	}
	if p.open++; p.open > maxDepth {
		return nil, fmt.Errorf("the reset mask nests more than %d parentheses; write it flatter", maxDepth)
	}
	ends, err := p.paths(from)
	if err != nil {
		return nil, err
	}
	if !p.take(")") {
		return nil, p.want(`".", "," or ")"`)
	}
	p.open--
	return ends, nil
}

func (p *parser) name() (string, error) {
	if name := plainName.FindString(p.rest); name != "" {
		p.take(name)
		return name, nil
	}
	if !strings.HasPrefix(p.rest, `"`) {
		return "", p.want(`a name, "*" or "("`)
	}
	var name string
	quoted := quotedName.FindString(p.rest)
	if json.Unmarshal([]byte(quoted), &name) != nil {
		return "", p.want("a whole JSON string")
	}
	p.take(quoted)
	return name, nil
}

// take consumes the token and the spaces after it, if it comes next.
func (p *parser) take(token string) bool {
	rest, found := strings.CutPrefix(p.rest, token)
	p.rest = strings.TrimLeft(rest, spaces)
	return found
}

func (p *parser) want(what string) error {
	if p.rest == "" {
		return fmt.Errorf("the reset mask ends where it needs %s", what)
	}
	return fmt.Errorf("the reset mask has %.20q at byte %d, where it needs %s", p.rest, len(p.text)-len(p.rest)+1, what)
}

func advance(from []*pathNode, next func(*pathNode) *pathNode) ([]*pathNode, error) {
	ends := make([]*pathNode, len(from))
	for i, s := range from {
		if s.depth == maxDepth {
			return nil, fmt.Errorf("the reset mask has a path of more than %d names; no field is that deep", maxDepth)
		}
		ends[i] = next(s)
	}
	return ends, nil
}

func (s *pathNode) child(name string) *pathNode {
	if s.named == nil {
		s.named = map[string]*pathNode{}
	}
	if s.named[name] == nil {
		s.named[name] = &pathNode{depth: s.depth + 1}
	}
	return s.named[name]
}

func (s *pathNode) anyChild() *pathNode {
	if s.wildcard == nil {
		s.wildcard = &pathNode{depth: s.depth + 1}
	}
	return s.wildcard
}
