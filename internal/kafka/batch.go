package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"github.com/segmentio/kafka-go/compress"
)

// Positions in the header of a version 2 record batch.
const (
	atBaseOffset      = 0
	atLength          = 8
	atLeaderEpoch     = 12
	atMagic           = 16
	atCRC             = 17
	atAttributes      = 21
	atLastOffsetDelta = 23
	atBaseTime        = 27
	atMaxTime         = 35
	atProducer        = 43 // id, epoch and sequence
	atCount           = 57
	batchHeaderBytes  = 61
)

// Bits of a batch's attributes.
const (
	codecBits     = 0x07
	appendTimeBit = 0x08
	controlBit    = 0x20
)

const (
	// recordOverhead is more than a record adds to its key and value.
	recordOverhead = 40
	// maxInflatedBytes bounds one decompressed batch.
	maxInflatedBytes = 64 << 20
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// batchEncoder encodes record batches, keeping its scratch space between them.
type batchEncoder struct {
	codec   compress.Compression
	scratch bytes.Buffer
}

// append adds to dst one batch of at least one entry.
func (enc *batchEncoder) append(dst []byte, entries []*entry) []byte {
	start := len(dst)
	dst = append(dst, make([]byte, batchHeaderBytes)...)
	baseTime, maxTime := entries[0].millis, entries[0].millis
	for i, e := range entries {
		dst = appendRecord(dst, e, e.millis-baseTime, int64(i))
		maxTime = max(maxTime, e.millis)
	}
	codec := compress.None
	if records := dst[start+batchHeaderBytes:]; enc.shrink(records) {
		codec = enc.codec
		dst = append(dst[:start+batchHeaderBytes], enc.scratch.Bytes()...)
	}

	b := dst[start:]
	be.PutUint32(b[atLength:], uint32(len(b)-atLeaderEpoch))
	be.PutUint32(b[atLeaderEpoch:], ^uint32(0))
	b[atMagic] = 2
	be.PutUint16(b[atAttributes:], uint16(codec))
	be.PutUint32(b[atLastOffsetDelta:], uint32(len(entries)-1))
	be.PutUint64(b[atBaseTime:], uint64(baseTime))
	be.PutUint64(b[atMaxTime:], uint64(maxTime))
	for i := atProducer; i < atCount; i++ {
		b[i] = 0xff // All are -1: the producer is not idempotent.
	}
	be.PutUint32(b[atCount:], uint32(len(entries)))
	be.PutUint32(b[atCRC:], crc32.Checksum(b[atAttributes:], castagnoli))
	return dst
}

// shrink compresses records into the scratch space, and reports whether that is worth sending.
func (enc *batchEncoder) shrink(records []byte) bool {
	if enc.codec == compress.None {
		return false
	}
	enc.scratch.Reset()
	w := enc.codec.Codec().NewWriter(&enc.scratch)
	_, err := w.Write(records)
	return errors.Join(err, w.Close()) == nil && enc.scratch.Len() < len(records)
}

func appendRecord(dst []byte, e *entry, timeDelta, offsetDelta int64) []byte {
	var headSpace, middleSpace [recordOverhead]byte
	keyLength := int64(len(e.key))
	if keyLength == 0 {
		keyLength = -1 // null
	}
	head := append(headSpace[:0], 0) // attributes
	head = binary.AppendVarint(head, timeDelta)
	head = binary.AppendVarint(head, offsetDelta)
	head = binary.AppendVarint(head, keyLength)
	middle := binary.AppendVarint(middleSpace[:0], int64(len(e.value)))

	dst = binary.AppendVarint(dst, int64(len(head)+len(e.key)+len(middle)+len(e.value)+1))
	dst = append(append(dst, head...), e.key...)
	dst = append(append(dst, middle...), e.value...)
	return append(dst, 0) // no headers
}

// decode adds to b the records of data from b.Next on, and moves b.Next past
// every batch it has dealt with, even one that is empty or unreadable. It stops
// at a cut-off tail, or once decompression has yielded budget bytes. The error
// describes the first unreadable batch.
func (b *Batch) decode(data []byte, budget int) (damage error) {
	b.Held += len(data)
	for len(data) > atMagic && budget > 0 {
		size := atLeaderEpoch + int(int32(be.Uint32(data[atLength:])))
		if size > len(data) {
			break
		}
		if size <= atMagic {
			b.Next++ // Nothing after a false length can be found.
			b.Unreadable++
			return errors.Join(damage, errors.New("a batch has an impossible length"))
		}
		base, kept := int64(be.Uint64(data[atBaseOffset:])), len(b.Records)
		inflated, err := b.decodeOne(data[:size])
		if err != nil {
			// The batch's extent cannot be trusted, so step one offset. A later
			// batch, or a later fetch, carries on from there.
			b.Records = b.Records[:kept]
			b.Next = max(b.Next, min(base, b.End-1)) + 1
			b.Unreadable++
			if damage == nil {
				damage = fmt.Errorf("batch at offset %d: %w", base, err)
			}
		}
		data, budget, b.Held = data[size:], budget-inflated, b.Held+inflated
	}
	return damage
}

func (b *Batch) decodeOne(raw []byte) (inflated int, err error) {
	if raw[atMagic] != 2 || len(raw) < batchHeaderBytes {
		return 0, fmt.Errorf("record format %d is not supported", raw[atMagic])
	}
	if be.Uint32(raw[atCRC:]) != crc32.Checksum(raw[atAttributes:], castagnoli) {
		return 0, errors.New("checksum does not match")
	}
	attributes := be.Uint16(raw[atAttributes:])
	base := int64(be.Uint64(raw[atBaseOffset:]))
	last := base + int64(int32(be.Uint32(raw[atLastOffsetDelta:])))
	if attributes&controlBit != 0 {
		b.Next = max(b.Next, last+1)
		return 0, nil
	}
	records := cursor{data: raw[batchHeaderBytes:]}
	if codec := compress.Compression(attributes & codecBits); codec != compress.None {
		if records.data, err = inflate(codec, records.data); err != nil {
			return maxInflatedBytes, err
		}
		inflated = len(records.data)
	}
	next := b.Next
	for range int32(be.Uint32(raw[atCount:])) {
		r := cursor{data: records.take(int(records.varint()))}
		r.take(1) // attributes
		millis := int64(be.Uint64(raw[atBaseTime:])) + r.varint()
		offset := base + r.varint()
		key, value := r.take(int(r.varint())), r.take(int(r.varint()))
		if records.short || r.short || offset > last {
			return inflated, errors.New("a record is malformed")
		}
		if attributes&appendTimeBit != 0 {
			millis = int64(be.Uint64(raw[atMaxTime:]))
		}
		if offset >= next {
			b.Records = append(b.Records, Record{Offset: offset, Time: time.UnixMilli(millis), Key: key, Value: value})
			next = offset + 1
		}
	}
	b.Next = max(next, last+1)
	return inflated, nil
}

func inflate(compression compress.Compression, data []byte) (_ []byte, err error) {
	codec := compression.Codec()
	if codec == nil {
		return nil, fmt.Errorf("compression %d is unknown", int(compression))
	}
	defer func() { // The codecs index into lengths that the data states.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s: %v", codec.Name(), cause)
		}
	}()
	r := codec.NewReader(bytes.NewReader(data))
	out := bytes.NewBuffer(make([]byte, 0, min(4*len(data), maxInflatedBytes)+bytes.MinRead))
	_, err = out.ReadFrom(io.LimitReader(r, maxInflatedBytes+1))
	if err = errors.Join(err, r.Close()); err != nil {
		return nil, fmt.Errorf("%s: %w", codec.Name(), err)
	}
	if out.Len() > maxInflatedBytes {
		return nil, fmt.Errorf("it decompresses to over %d bytes", maxInflatedBytes)
	}
	return out.Bytes(), nil
}

// cursor reads Kafka's wire types without copying. Reading past the end sets
// short and yields zeros.
type cursor struct {
	data  []byte
	short bool
}

// take returns the next n bytes, or nil for the negative length that means null.
func (c *cursor) take(n int) []byte {
	if n > len(c.data) {
		c.data, c.short = nil, true
		return nil
	}
	if n < 0 {
		return nil
	}
	taken := c.data[:n:n]
	c.data = c.data[n:]
	return taken
}

func (c *cursor) varint() int64 {
	v, n := binary.Varint(c.data)
	if n <= 0 {
		c.data, c.short = nil, true
		return 0
	}
	c.data = c.data[n:]
	return v
}

// int reads a signed big-endian integer of the given size in bytes.
func (c *cursor) int(size int) (v int64) {
	for _, b := range c.take(size) {
		v = v<<8 | int64(b)
	}
	unused := 64 - 8*size
	return v << unused >> unused
}
