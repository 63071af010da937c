package expr

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"
	"net/url"
	"strings"
	"unicode"
	"unsafe"
)

const (
	// MaxFormFields is how many fields a form body may have.
	MaxFormFields = 10_000
	// wideObject is the width past which a member is found by hash, not by search.
	wideObject = 256
	// keptNodes is the largest index that a Document keeps for its next body.
	keptNodes = 4096
)

var (
	errNotJSON   = errors.New("the body is not valid JSON")
	errNotForm   = errors.New("the body is not a valid form")
	errTooDeep   = fmt.Errorf("the body nests deeper than %d levels", MaxDepth)
	errFormWidth = fmt.Errorf("the form has more than %d fields", MaxFormFields)
)

// Document is a view of one body. One pass validates it and notes where its
// members are; nothing is copied or decoded until it is read. The zero Document
// is ready, can be reused, and is not safe for concurrent use.
type Document struct {
	src   string
	nodes []node
	wide  map[int32]map[string]int32
}

// View returns b as a string without copying it. b must not change while the
// string, or anything cut from it, is in use.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) } //nolint:gosec // The contract is stated above.

// Bytes is the reverse of [View]. The result must not be written to.
func Bytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) } //nolint:gosec // The contract is stated above.

// Reset lets go of the body and invalidates every Value read from it.
func (d *Document) Reset() {
	d.src, d.nodes, d.wide = "", d.nodes[:0], nil
	if cap(d.nodes) > keptNodes {
		d.nodes = nil
	}
}

// IsForm reports whether [Document.Parse] reads a body as a form. A body that
// opens as JSON never is: no provider signs the content type, and relabelling
// JSON as a form would turn text inside one of its strings into fields.
func IsForm(body, contentType string) bool {
	if i := skipSpace(body, bomLength(body)); i < len(body) && (body[i] == '{' || body[i] == '[') {
		return false
	}
	mediaType, _, _ := strings.Cut(contentType, ";")
	return strings.EqualFold(strings.TrimSpace(mediaType), "application/x-www-form-urlencoded")
}

func bomLength(s string) int { return len(s) - len(strings.TrimPrefix(s, "\uFEFF")) }

// Parse reads a JSON or form body. A form becomes an object of strings, unless
// its only field is "payload" and holds a JSON object, as GitHub and Slack send.
func (d *Document) Parse(body, contentType string) (Value, error) {
	if !IsForm(body, contentType) {
		return d.ParseJSON(body)
	}
	form, err := d.ParseForm(body)
	if err != nil {
		return Value{}, err
	}
	if inner := form.Field("payload").text; d.nodes[0].count == 1 && strings.HasPrefix(inner, "{") {
		return d.ParseJSON(inner)
	}
	return form, nil
}

// ParseJSON validates a JSON text and returns its root.
func (d *Document) ParseJSON(src string) (Value, error) {
	if len(src) > math.MaxInt32 {
		return Value{}, errTooLong
	}
	d.Reset()
	start := skipSpace(src, bomLength(src))
	d.src, d.nodes = src, append(d.nodes, node{start: offset(start)})
	end := d.scan(start, 0, eagerDepth, 0)
	if end == tooDeep {
		return Value{}, errTooDeep
	}
	if end < 0 || skipSpace(src, end) != len(src) {
		return Value{}, syntaxError(src)
	}
	d.nodes[0].end = offset(end)
	return d.value(0), nil
}

// syntaxError says where the fault is. The library's own message would quote the body.
func syntaxError(src string) error {
	skipped := bomLength(src)
	if skipSpace(src, skipped) == len(src) {
		return fmt.Errorf("%w: it is empty", errNotJSON)
	}
	if fault, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(Bytes(src[skipped:]), new(struct{}))); ok {
		return fmt.Errorf("%w: it goes wrong at byte %d of %d", errNotJSON, int(fault.Offset)+skipped, len(src))
	}
	return errNotJSON
}

// ParseForm reads a URL-encoded form as an object of strings. Values keep
// their bytes, whatever the charset, and repeated names are kept.
func (d *Document) ParseForm(body string) (Value, error) {
	if strings.Count(body, "&") >= MaxFormFields {
		return Value{}, errFormWidth
	}
	d.Reset()
	d.nodes = append(d.nodes, node{indexed: true})
	// Laid out as {name=valuename=value, which is all that a node needs.
	text := append(make([]byte, 0, len(body)+2), '{')
	for pair := range strings.SplitSeq(body, "&") {
		if pair == "" {
			continue
		}
		name, value, _ := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(name)
		value, valueErr := url.QueryUnescape(value)
		if nameErr != nil || valueErr != nil {
			return Value{}, errNotForm
		}
		n := node{keyStart: offset(len(text)), prev: d.nodes[0].last}
		text = append(text, name...)
		n.keyEnd, n.start = offset(len(text)), offset(len(text))
		text = append(append(text, formString), value...)
		n.end = offset(len(text))
		d.nodes[0].last = offset(len(d.nodes))
		d.nodes[0].count++
		d.nodes = append(d.nodes, n)
	}
	d.src = View(text)
	return d.value(0), nil
}

func (d *Document) isForm() bool { return d.nodes[0].end == 0 }

// formString opens a value that is already decoded.
const formString = '='

func (d *Document) value(i int32) Value {
	n := &d.nodes[i]
	switch d.src[n.start] {
	case '{':
		return Value{kind: KindObject, inner: d, node: i}
	case '[':
		return Value{kind: KindList, inner: d, node: i}
	case '"':
		return String(unquote(d.src[n.start:n.end]))
	case formString:
		return String(d.src[n.start+1 : n.end])
	case 'n':
		return Value{kind: KindNull}
	case 't', 'f':
		return Value{kind: KindBool, text: d.src[n.start:n.end]}
	default:
		return Value{kind: KindNumber, text: d.src[n.start:n.end]}
	}
}

func unquote(quoted string) string {
	if strings.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var s string
	_ = json.Unmarshal([]byte(quoted), &s) // The scan has validated it.
	return s
}

// expanded returns a container's node with its children indexed.
func (d *Document) expanded(i int32) *node {
	if !d.nodes[i].indexed {
		d.scan(int(d.nodes[i].start), 0, 1, i)
	}
	return &d.nodes[i]
}

func (d *Document) key(n *node) string {
	if n.keyEscaped {
		return unquote(d.src[n.keyStart-1 : n.keyEnd+1])
	}
	return d.src[n.keyStart:n.keyEnd]
}

// children yields the members of an object or list, last first.
func (d *Document) children(parent int32) iter.Seq2[string, int32] {
	return func(yield func(string, int32) bool) {
		for i := d.expanded(parent).last; i != 0; i = d.nodes[i].prev {
			if !yield(d.key(&d.nodes[i]), i) {
				return
			}
		}
	}
}

func (d *Document) field(parent int32, name string) Value {
	if i := d.find(parent, name); i != 0 {
		return d.value(i)
	}
	return Value{}
}

// descend follows a path for as long as it leads through objects, and returns what is left of it.
func (d *Document) descend(i int32, path []string) (Value, []string) {
	for ; len(path) > 0 && d.src[d.nodes[i].start] == '{'; path = path[1:] {
		if i = d.find(i, path[0]); i == 0 {
			return Value{}, nil
		}
	}
	return d.value(i), path
}

func (d *Document) find(parent int32, name string) int32 {
	object := d.expanded(parent)
	if object.count > wideObject {
		return d.members(parent)[name]
	}
	for nodes, i := d.nodes, object.last; i != 0; {
		n := &nodes[i]
		if (n.keyEscaped || int(n.keyEnd-n.keyStart) == len(name)) && d.key(n) == name {
			return i
		}
		i = n.prev
	}
	return 0
}

func (d *Document) members(parent int32) map[string]int32 {
	if m, ok := d.wide[parent]; ok {
		return m
	}
	m := map[string]int32{}
	for name, i := range d.children(parent) {
		if m[name] == 0 {
			m[name] = i
		}
	}
	if d.wide == nil {
		d.wide = map[int32]map[string]int32{}
	}
	d.wide[parent] = m
	return m
}

// Ambiguous reports whether an object has a member, other than the one that
// Field(name) returns, that some parser would take for name: a repeat, however
// it is escaped, or a spelling that differs only in case or punctuation. Go and
// .NET ignore case, and PHP reads "a.b", "a b" and "a_b" in a form alike.
func (v Value) Ambiguous(name string) bool {
	d, ok := v.inner.(*Document)
	if !ok || v.kind != KindObject {
		return false
	}
	chosen, want := d.find(v.node, name), loosely(name)
	for key, i := range d.children(v.node) {
		if i != chosen && loosely(key) == want {
			return true
		}
	}
	return false
}

// RepeatsKey reports whether any object in the value has one name twice.
func (v Value) RepeatsKey() bool {
	d, ok := v.inner.(*Document)
	if !ok {
		return false
	}
	seen := map[string]bool{}
	for key, i := range d.children(v.node) {
		if seen[key] || d.value(i).RepeatsKey() {
			return true
		}
		seen[key] = v.kind == KindObject
	}
	return false
}

// loosely reduces a name to what the most lenient parsers compare: its letters
// and digits, without case, up to a NUL or an array subscript.
func loosely(name string) string {
	name, _, _ = strings.Cut(name, "\x00")
	if i := strings.IndexByte(name, '['); i > 0 && strings.Contains(name[i:], "]") {
		name = name[:i]
	}
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, name)
}
