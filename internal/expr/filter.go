package expr

import "sync"

var filterEnv = NewEnv(Declarations{
	Strings: []string{"source", "type", "resource_id"},
	Maps:    []string{"attributes"},
	Values:  []string{"body"},
})

// Filter is a subscription's condition on events. It is safe for concurrent use.
type Filter struct{ program *Program }

// FilterInput is the event that a [Filter] judges.
type FilterInput struct {
	Source, Type, ResourceID string
	Attributes               map[string]string
	// Payload is parsed only if the filter comes to read body.
	Payload     []byte
	ContentType string
}

// CompileFilter compiles a condition over source, type, resource_id, attributes and body.
func CompileFilter(src string) (*Filter, error) {
	program, err := filterEnv.Compile(src)
	if err != nil {
		return nil, err
	}
	if err := program.CheckCondition(); err != nil {
		return nil, err
	}
	return &Filter{program}, nil
}

// Match reports whether the event passes. A filter that needs a missing field
// does not match, and a payload that is neither JSON nor a form has no fields.
// An error never holds text from the event.
func (f *Filter) Match(in FilterInput) (bool, error) {
	scope, _ := filterScopes.Get().(*filterScope)
	scope.in = in
	matched, err := f.program.Test(scope)
	scope.doc.Reset()
	*scope = filterScope{doc: scope.doc}
	filterScopes.Put(scope)
	return matched, err
}

// ReadsPayload reports whether the filter mentions body or attributes.
func (f *Filter) ReadsPayload() bool {
	return f.program.Mentions("body") || f.program.Mentions("attributes")
}

var filterScopes = sync.Pool{New: func() any { return new(filterScope) }}

type filterScope struct {
	Vars   // for its Lookup
	in     FilterInput
	doc    Document
	body   Value
	parsed bool
}

func (s *filterScope) Var(name string) Value {
	switch name {
	case "source":
		return String(s.in.Source)
	case "type":
		return String(s.in.Type)
	case "resource_id":
		return String(s.in.ResourceID)
	case "attributes":
		return StringMap(s.in.Attributes)
	}
	if !s.parsed {
		s.parsed = true
		s.body, _ = s.doc.Parse(View(s.in.Payload), s.in.ContentType) // On failure the body is missing.
	}
	return s.body
}
