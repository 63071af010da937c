// Package eventwire encodes and decodes the records of the events topic faster than package proto
// alone, with the same results. Package proto handles maps by reflection, and copies payloads; those
// fields are handled here, and all others, and anything unusual, are left to it.
package eventwire

import (
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	storedv1 "github.com/kanca-dev/kanca/internal/gen/kanca/stored/v1"
)

// Field numbers: of an EventRecord, of its Event, and of a map's entry.
const (
	eventField                                  = 2
	payloadField, attributesField, headersField = 9, 13, 14
	keyField, valueField                        = 1, 2
)

// Codec keeps scratch space between calls. The zero Codec is ready, and is not safe for concurrent use.
type Codec struct{ outer, inner []byte }

// Append encodes a record, which nobody else may read meanwhile.
func (c *Codec) Append(dst []byte, r *storedv1.EventRecord) ([]byte, error) {
	if e := r.GetEvent(); e != nil && validText(e.Attributes) && validText(e.Headers) {
		// Unknown fields are written out as they are.
		attributes, headers, unknown := e.Attributes, e.Headers, e.ProtoReflect().GetUnknown()
		c.inner = append(appendMap(appendMap(c.inner[:0], attributesField, attributes), headersField, headers), unknown...)
		e.Attributes, e.Headers = nil, nil
		e.ProtoReflect().SetUnknown(c.inner)
		defer func() {
			e.Attributes, e.Headers = attributes, headers
			e.ProtoReflect().SetUnknown(unknown)
		}()
	}
	return proto.MarshalOptions{}.MarshalAppend(dst, r)
}

func validText(m map[string]string) bool {
	for key, value := range m {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return false
		}
	}
	return true
}

func appendMap(b []byte, field protowire.Number, m map[string]string) []byte {
	for key, value := range m {
		size := protowire.SizeTag(keyField) + protowire.SizeBytes(len(key)) + protowire.SizeTag(valueField) + protowire.SizeBytes(len(value))
		b = protowire.AppendVarint(protowire.AppendTag(b, field, protowire.BytesType), uint64(size))
		b = protowire.AppendString(protowire.AppendTag(b, keyField, protowire.BytesType), key)
		b = protowire.AppendString(protowire.AppendTag(b, valueField, protowire.BytesType), value)
	}
	return b
}

// Skim decodes a record, and fails exactly where [proto.Unmarshal] would. The event's payload shares
// memory with data, and its attributes and headers may be missing.
func (c *Codec) Skim(data []byte) (*storedv1.EventRecord, error) {
	var payload []byte
	c.outer = c.outer[:0]
	for f, ok := next(data); ok; f, ok = next(data) {
		if data = data[len(f.whole):]; f.number != eventField {
			c.outer = append(c.outer, f.whole...)
			continue
		}
		c.inner, payload = thin(c.inner[:0], f.content, payload)
		c.outer = protowire.AppendBytes(protowire.AppendTag(c.outer, eventField, protowire.BytesType), c.inner)
	}
	c.outer = append(c.outer, data...)
	r := &storedv1.EventRecord{}
	if err := proto.Unmarshal(c.outer, r); err != nil {
		return nil, err
	}
	if payload != nil {
		r.Event.Payload = payload
	}
	return r, nil
}

// thin appends an event without its payload and its well-formed map entries. It returns the payload,
// or the given one if the event has none.
func thin(dst, event, payload []byte) (_, _ []byte) {
	for f, ok := next(event); ok; f, ok = next(event) {
		switch event = event[len(f.whole):]; {
		case f.number == payloadField:
			payload = f.content
		case (f.number == attributesField || f.number == headersField) && onlyText(f.content):
		default:
			dst = append(dst, f.whole...)
		}
	}
	return append(dst, event...), payload
}

func onlyText(entry []byte) bool {
	for f, ok := next(entry); ok && (f.number == keyField || f.number == valueField) && utf8.Valid(f.content); f, ok = next(entry) {
		entry = entry[len(f.whole):]
	}
	return len(entry) == 0
}

// field is one field of a message. Its number is 0 unless it has a length, and so content.
type field struct {
	number         protowire.Number
	whole, content []byte
}

// next returns the first field of a message, unless that is empty or malformed.
func next(message []byte) (f field, ok bool) {
	number, kind, tagSize := protowire.ConsumeTag(message)
	if tagSize < 0 {
		return f, false
	}
	var size int
	if kind == protowire.BytesType {
		f.number = number
		f.content, size = protowire.ConsumeBytes(message[tagSize:])
	} else {
		size = protowire.ConsumeFieldValue(number, kind, message[tagSize:])
	}
	if size < 0 {
		return f, false
	}
	f.whole = message[:tagSize+size]
	return f, true
}
