package plans

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// The readers in this file note a mistake and go on, so that one pass finds them all.
// Each takes an absent value without complaint.

// is reports whether the value is present and of the wanted type, and notes one of another type.
func (p *parser) is(value gjson.Result, matches bool, want string) bool {
	if value.Exists() && !matches {
		p.fail(value, "is "+kindOf(value)+"; write "+want)
	}
	return matches
}

func kindOf(value gjson.Result) string {
	switch {
	case value.IsObject():
		return "an object"
	case value.IsArray():
		return "a list"
	case value.Type == gjson.String:
		return "a string"
	case value.Type == gjson.Number:
		return "a number"
	}
	return value.Raw
}

const repeatedField = "is given twice; keep one"

// shape describes an object with fixed fields.
type shape struct {
	example string
	fields  []string
}

// fields stores an object's members in into, which is in the order of the shape's fields.
func (p *parser) fields(object gjson.Result, s *shape, into ...*gjson.Result) bool {
	if !object.IsObject() {
		return p.is(object, false, "an object such as "+s.example)
	}
	object.ForEach(func(name, value gjson.Result) bool {
		switch i := slices.Index(s.fields, name.Str); {
		case i < 0:
			p.failUnknownField(name, s.fields)
		case into[i].Exists():
			p.fail(name, repeatedField)
		default:
			*into[i] = value
		}
		return true
	})
	return true
}

func (p *parser) failUnknownField(name gjson.Result, known []string) {
	m := p.fail(name, "is not a known field; ")
	if !p.describing() {
		return
	}
	if near := nearest(name.Str, known); near != "" {
		m.message += didYouMean(near)
	} else {
		m.message, m.suspect = m.message+"remove it, or use "+oneOf(known), true
	}
}

// entry is a member of an object whose names the config chooses.
type entry struct{ name, value gjson.Result }

// entries returns an object's members, sorted by name.
func (p *parser) entries(object gjson.Result, example string, most int, noun string) []entry {
	if !p.is(object, object.IsObject(), "an object such as "+example) {
		return nil
	}
	var sorted []entry
	object.ForEach(func(name, value gjson.Result) bool {
		i := len(sorted)
		for i > 0 && sorted[i-1].name.Str > name.Str {
			i--
		}
		switch {
		case i > 0 && sorted[i-1].name.Str == name.Str:
			p.fail(name, repeatedField)
		case len(sorted) == most:
			p.failTooMany(object, most, noun)
			return false
		default:
			sorted = append(sorted, entry{})
			copy(sorted[i+1:], sorted[i:])
			sorted[i] = entry{name, value}
		}
		return true
	})
	return sorted
}

// items returns a list's items.
func (p *parser) items(list gjson.Result, example string, most int, noun string) []gjson.Result {
	if !p.is(list, list.IsArray(), "a list such as "+example) {
		return nil
	}
	var items []gjson.Result
	list.ForEach(func(_, item gjson.Result) bool {
		if len(items) == most {
			p.failTooMany(list, most, noun)
			return false
		}
		items = append(items, item)
		return true
	})
	return items
}

// oneOrMore returns the items of a list that isn't empty, or the one value that stands for such a list.
func (p *parser) oneOrMore(value gjson.Result, noun string) []gjson.Result {
	if !value.Exists() {
		return nil
	}
	if !value.IsArray() {
		return []gjson.Result{value}
	}
	items := p.items(value, "", MaxListItems, noun)
	if len(items) == 0 {
		p.fail(value, "is empty; list one or more "+noun)
	}
	return items
}

func (p *parser) failTooMany(at gjson.Result, most int, noun string) {
	p.fail(at, "has more than the limit of "+strconv.Itoa(most)+" "+noun+"; remove some")
}

// isText reports whether the value is a string of 1 to most bytes.
func (p *parser) isText(value gjson.Result, most int) bool {
	switch {
	case !p.is(value, value.Type == gjson.String, "a string in double quotes"):
	case value.Str == "":
		p.fail(value, "is empty; fill it in or remove it")
	case len(value.Str) > most:
		p.failTooLong(value, most)
	default:
		return true
	}
	return false
}

func (p *parser) failTooLong(at gjson.Result, most int) {
	p.fail(at, "is longer than the limit of "+strconv.Itoa(most)+" bytes; shorten it")
}

// name returns a copy of a short string, or "". gjson's own strings point into the config.
func (p *parser) name(value gjson.Result) string {
	if !p.isText(value, MaxNameBytes) {
		return ""
	}
	return strings.Clone(value.Str)
}

func (p *parser) flag(value gjson.Result) bool {
	return p.is(value, value.IsBool(), "true or false, without quotes") && value.Type == gjson.True
}

// whole reads a whole number as a double, as Istio does on the way, so 1e3 and 1000.0 are 1000.
func (p *parser) whole(value gjson.Result, least, most, fallback int64) int64 {
	var problem string
	switch n := value.Num; {
	case !value.Exists():
		return fallback
	case value.Type != gjson.Number:
		problem = "is " + kindOf(value)
	case n < 0:
		problem = "is negative"
	case n < float64(least):
		problem = "is too small"
	case n > float64(most):
		problem = "is too large"
	case n != float64(int64(n)):
		problem = "is a fraction"
	default:
		return int64(n)
	}
	p.fail(value, problem+"; write a whole number from "+strconv.FormatInt(least, 10)+" to "+strconv.FormatInt(most, 10))
	return fallback
}

// choice returns the value's index among the choices, or -1.
func (p *parser) choice(value gjson.Result, noun string, choices ...string) int {
	if !value.Exists() {
		return -1
	}
	if value.Type != gjson.String {
		p.is(value, false, oneOf(choices))
		return -1
	}
	i := slices.Index(choices, value.Str)
	if i < 0 {
		p.failUnknownValue(value, noun, choices)
	}
	return i
}

func (p *parser) failUnknownValue(value gjson.Result, noun string, known []string) {
	m := p.fail(value, "is not "+noun+"; ")
	if !p.describing() {
		return
	}
	near := nearest(value.Str, known)
	if near != "" || isPlainWord(value.Str) {
		m.got = value.Str
	}
	switch {
	case near != "":
		m.message += didYouMean(near)
	case utf8.RuneCountInString(value.Str) < len(value.Str):
		m.message += "it has non-ASCII characters, which can differ though they look alike; copy " + oneOf(known)
	default:
		m.message += "use " + oneOf(known)
	}
}

func (p *parser) mode(value gjson.Result) Mode {
	return [...]Mode{Inherit, Enforce, Headers, Shadow}[1+p.choice(value, "a mode", "enforce", "headers", "shadow")]
}

// consistsOf reports whether the text has only ASCII letters, digits and the given marks.
func consistsOf(text, marks string) bool {
	for i := range len(text) {
		if c := text[i]; !isDigit(c) && (c|0x20 < 'a' || c|0x20 > 'z') && strings.IndexByte(marks, c) < 0 {
			return false
		}
	}
	return true
}

func hasControl(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] == 0x7f {
			return true
		}
	}
	return false
}

// lower and upper change ASCII letters only, as HTTP does, and always return a copy.
func lower(text string) string { return flipCase(text, 'A') }
func upper(text string) string { return flipCase(text, 'a') }

func flipCase(text string, first byte) string {
	out := []byte(text)
	for i, c := range out {
		if c-first < 26 {
			out[i] = c ^ 0x20
		}
	}
	return string(out)
}

// token reads what HTTP allows as a header's name, a method or a scheme, in lower case.
func (p *parser) token(value gjson.Result, noun string) string {
	switch {
	case !p.isText(value, MaxNameBytes):
	case !consistsOf(value.Str, "!#$%&'*+-.^_`|~"):
		p.fail(value, "is not a valid "+noun+`; use letters, digits and "-", with no spaces or colons`)
	default:
		return lower(value.Str)
	}
	return ""
}
