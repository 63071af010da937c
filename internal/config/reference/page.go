package reference

import (
	"bytes"
	_ "embed"
	"fmt"
	"reflect"
	"strings"

	"github.com/kanca-dev/kanca/internal/config"
)

//go:embed intro.md
var intro string

const tableHead = "| Key | Type | Default | Meaning |\n| --- | --- | --- | --- |\n"

// Page returns the manual's reference page: a table for each top-level section.
func (p Parts) Page() []byte {
	var top, sections bytes.Buffer
	for _, f := range p.fields(reflect.TypeFor[config.Config](), false) {
		inner, suffix := keysBelow(f.Type)
		if inner == nil {
			p.rows(&top, "", f)
			continue
		}
		fmt.Fprintf(&sections, "\n## %s%s\n\n%s\n\n%s", f.Key, suffix, f.Doc, tableHead)
		for _, child := range p.fields(inner, false) {
			p.rows(&sections, "", child)
		}
	}
	return fmt.Appendf(nil, "%s\n## Top level\n\n%s%s%s", intro, tableHead, &top, &sections)
}

func (p Parts) rows(out *bytes.Buffer, prefix string, f field) {
	kind, fallback, doc := typeName(f.Type), "", f.Doc
	switch {
	case len(f.Enum) > 0 && f.Key != "provider":
		doc += " One of `" + strings.Join(f.Enum, "`, `") + "`."
	case f.Min != "" && f.Max != "":
		doc += fmt.Sprintf(" From %s to %s.", f.Min, f.Max)
	case f.Min != "":
		doc += fmt.Sprintf(" At least %s.", f.Min)
	case f.Max != "":
		doc += fmt.Sprintf(" At most %s.", f.Max)
	}
	if f.Required {
		fallback = "required"
	} else if f.Default != "" {
		fallback = "`" + f.Default + "`"
	}
	fmt.Fprintf(out, "| `%s%s` | %s | %s | %s |\n", prefix, f.Key, kind, fallback, strings.ReplaceAll(doc, "|", `\|`))
	// A variant takes the keys that were just listed.
	if inner, suffix := keysBelow(f.Type); inner != nil && f.Key != "variants" {
		for _, child := range p.fields(inner, f.overlaid) {
			p.rows(out, prefix+f.Key+suffix+".", child)
		}
	}
}

// keysBelow returns the struct whose keys lie below t, if any, and the path that leads to them.
func keysBelow(t reflect.Type) (reflect.Type, string) {
	if t.Kind() == reflect.Struct && len(config.Fields(t)) > 0 {
		return t, ""
	}
	step, ok := map[reflect.Kind]string{reflect.Pointer: "", reflect.Slice: "[]", reflect.Map: ".NAME"}[t.Kind()]
	if !ok {
		return nil, ""
	}
	inner, suffix := keysBelow(t.Elem())
	return inner, step + suffix
}

func typeName(t reflect.Type) string {
	if s, ok := leaf(t); ok {
		if title, ok := s["title"].(string); ok {
			return title
		}
		return strings.ToLower(t.Name())
	}
	switch t.Kind() {
	case reflect.Pointer:
		return typeName(t.Elem())
	case reflect.Slice:
		return "list of " + typeName(t.Elem())
	case reflect.Map:
		return "names to " + typeName(t.Elem())
	}
	return "mapping"
}
