package metricmath

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
)

var tokenPattern = regexp.MustCompile(`[A-Za-z]\w*|[0-9]+(?:\.[0-9]+)?|[<>=!]=|\S`)

// operators holds the binary ones, from the loosest binding to the tightest.
var operators = []map[string]func(a, b float64) float64{
	{"OR": func(a, b float64) float64 { return truth(a != 0 || b != 0) }},
	{"AND": func(a, b float64) float64 { return truth(a != 0 && b != 0) }},
	{
		"==": func(a, b float64) float64 { return truth(a == b) },
		"!=": func(a, b float64) float64 { return truth(a != b) },
		"<":  func(a, b float64) float64 { return truth(a < b) },
		"<=": func(a, b float64) float64 { return truth(a <= b) },
		">":  func(a, b float64) float64 { return truth(a > b) },
		">=": func(a, b float64) float64 { return truth(a >= b) },
	},
	{"+": func(a, b float64) float64 { return a + b }, "-": func(a, b float64) float64 { return a - b }},
	{"*": func(a, b float64) float64 { return a * b }, "/": func(a, b float64) float64 { return a / b }},
}

// node is a parsed expression.
type node func(*scope) value

// parser descends recursively. After a fault it has no tokens left, and so unwinds.
type parser struct {
	tokens []string
	err    error
}

func parse(text string) (node, error) {
	if len(text) > maxText {
		return nil, fmt.Errorf("it is longer than %d characters", maxText)
	}
	p := &parser{tokens: tokenPattern.FindAllString(text, -1)}
	tree := p.binary(0)
	if len(p.tokens) > 0 {
		p.fail("an operator")
	}
	return tree, p.err
}

func (p *parser) binary(level int) node {
	if level == len(operators) {
		return p.operand()
	}
	tree := p.binary(level + 1)
	for op := operators[level][p.peek()]; op != nil; op = operators[level][p.peek()] {
		p.accept(p.peek())
		tree = apply(op, tree, p.binary(level+1))
	}
	return tree
}

func apply(op func(a, b float64) float64, left, right node) node {
	return func(s *scope) value { return combine(op, left(s), right(s)) }
}

func constant(x float64) node { return func(*scope) value { return value{scalar: x} } }

func (p *parser) operand() node {
	token := p.peek()
	switch {
	case p.accept("("):
		tree := p.binary(0)
		p.expect(")")
		return tree
	case p.accept("-"):
		return apply(func(a, b float64) float64 { return a - b }, constant(0), p.operand())
	case p.accept("IF"):
		return p.ifCall()
	case p.accept("FILL"):
		return p.fillCall()
	case idPattern.MatchString(token):
		p.accept(token)
		return func(s *scope) value { return s.lookup(token) }
	}
	x, err := strconv.ParseFloat(token, 64)
	if err != nil || token[0] > '9' { // ParseFloat knows Inf and NaN
		p.fail("a number, an id, IF or FILL")
		return nil
	}
	p.accept(token)
	return constant(x)
}

func (p *parser) ifCall() node {
	p.expect("(")
	condition := p.binary(0)
	p.expect(",")
	yes, no := p.binary(0), constant(math.NaN())
	if p.accept(",") {
		no = p.binary(0)
	}
	p.expect(")")
	return func(s *scope) value { return choose(condition(s), yes(s), no(s)) }
}

func (p *parser) fillCall() node {
	p.expect("(")
	input := p.binary(0)
	p.expect(",")
	var filler node
	if !p.accept("REPEAT") {
		filler = p.binary(0)
	}
	p.expect(")")
	return func(s *scope) value {
		switch v := input(s); {
		case v.series == nil:
			return s.fail("FILL needs a time series")
		case filler == nil:
			return repeat(v)
		default:
			return fill(v, filler(s))
		}
	}
}

func (p *parser) peek() string {
	if len(p.tokens) == 0 {
		return ""
	}
	return p.tokens[0]
}

func (p *parser) accept(token string) bool {
	if len(p.tokens) == 0 || p.tokens[0] != token {
		return false
	}
	p.tokens = p.tokens[1:]
	return true
}

func (p *parser) expect(token string) {
	if !p.accept(token) {
		p.fail(strconv.Quote(token))
	}
}

func (p *parser) fail(want string) {
	if p.err == nil {
		p.err = fmt.Errorf("found %q where %s belongs", p.peek(), want)
	}
	p.tokens = nil
}
