// Package eventwire encodes and decodes messages that hold events, faster than package proto alone
// and with the same results. Package proto handles maps by reflection, and copies payloads; those
// fields are handled here, and all others, and anything unusual, are left to it.
package eventwire

import (
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
	storedv1 "github.com/kanca-dev/kanca/internal/gen/kanca/stored/v1"
)

const (
	recordEventField, deliveryEventField        = 2, 1
	deliveriesField                             = 1
	payloadField, attributesField, headersField = 9, 13, 14
	keyField, valueField                        = 1, 2
)

// Codec keeps scratch space between calls. The zero Codec is ready, and is not safe for concurrent use.
type Codec struct {
	rest, outer, inner []byte
	entries            []entry
	text               []byte // the entries' keys and values, end to end
}

type entry struct {
	field         protowire.Number
	keySize, size int
}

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
	r := &storedv1.EventRecord{}
	payload := c.split(data, recordEventField)
	if err := proto.Unmarshal(c.outer, r); err != nil {
		return nil, err
	}
	if payload != nil {
		r.Event.Payload = payload
	}
	return r, nil
}

// Response is [proto.Unmarshal] for a stream's response.
func (c *Codec) Response(data []byte, into *kancav1.SubscribeResponse) error {
	var deliveries []*kancav1.Delivery
	c.rest = c.rest[:0]
	for f, ok := next(data); ok; f, ok = next(data) {
		if data = data[len(f.whole):]; f.number != deliveriesField {
			c.rest = append(c.rest, f.whole...)
			continue
		}
		d, err := c.delivery(f.content)
		if err != nil {
			return err
		}
		deliveries = append(deliveries, d)
	}
	c.rest = append(c.rest, data...)
	err := proto.Unmarshal(c.rest, into)
	into.Deliveries = deliveries
	return err
}

func (c *Codec) delivery(data []byte) (*kancav1.Delivery, error) {
	d := &kancav1.Delivery{}
	payload := c.split(data, deliveryEventField)
	if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(c.outer, d); err != nil || d.Event == nil {
		return d, err
	}
	e := d.Event
	if len(e.Attributes)+len(e.Headers) > 0 {
		return d, proto.Unmarshal(data, d) // Some entries were unusual, and their order among the rest matters.
	}
	e.Payload = append([]byte(nil), payload...)
	text := string(c.text) // One allocation holds every key and value.
	for _, entry := range c.entries {
		m := &e.Headers
		if entry.field == attributesField {
			m = &e.Attributes
		}
		if *m == nil {
			*m = map[string]string{}
		}
		(*m)[text[:entry.keySize]] = text[entry.keySize:entry.size]
		text = text[entry.size:]
	}
	return d, nil
}

// split takes the payload and the ordinary map entries out of the event in a message. It returns
// the payload, and leaves the entries in c.entries and all else in c.outer.
func (c *Codec) split(message []byte, eventField protowire.Number) (payload []byte) {
	c.outer, c.entries, c.text = c.outer[:0], c.entries[:0], c.text[:0]
	for f, ok := next(message); ok; f, ok = next(message) {
		if message = message[len(f.whole):]; f.number != eventField {
			c.outer = append(c.outer, f.whole...)
			continue
		}
		event := f.content
		c.inner = c.inner[:0]
		for f, ok := next(event); ok; f, ok = next(event) {
			if event = event[len(f.whole):]; f.number == payloadField {
				payload = f.content
			} else if !c.takeEntry(f) {
				c.inner = append(c.inner, f.whole...)
			}
		}
		c.inner = append(c.inner, event...)
		c.outer = protowire.AppendBytes(protowire.AppendTag(c.outer, eventField, protowire.BytesType), c.inner)
	}
	c.outer = append(c.outer, message...)
	return payload
}

// takeEntry keeps a field of an event if it is a map's entry with a key, a value and nothing else.
func (c *Codec) takeEntry(f field) bool {
	if f.number != attributesField && f.number != headersField {
		return false
	}
	key, _ := next(f.content)
	value, _ := next(f.content[len(key.whole):])
	if key.number != keyField || value.number != valueField || len(key.whole)+len(value.whole) != len(f.content) ||
		!utf8.Valid(key.content) || !utf8.Valid(value.content) {
		return false
	}
	c.text = append(append(c.text, key.content...), value.content...)
	c.entries = append(c.entries, entry{f.number, len(key.content), len(key.content) + len(value.content)})
	return true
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
		return field{}, false
	}
	f.whole = message[:tagSize+size]
	return f, true
}
