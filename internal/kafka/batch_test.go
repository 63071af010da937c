package kafka

import (
	"bytes"
	"hash/crc32"
	"math"
	"slices"
	"testing"

	"github.com/segmentio/kafka-go/compress"
	"pgregory.net/rapid"
)

func encoded(codec compress.Compression, base int64, entries ...*entry) []byte {
	data := (&batchEncoder{codec: codec}).append(nil, entries)
	be.PutUint64(data, uint64(base))
	return data
}

func TestBatchesDecodeToWhatWasEncoded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		entries := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) *entry {
			return &entry{
				key:    rapid.SliceOf(rapid.Byte()).Draw(t, "key"),
				value:  bytes.Repeat(rapid.SliceOf(rapid.Byte()).Draw(t, "value"), rapid.IntRange(0, 200).Draw(t, "repeats")),
				millis: rapid.Int64Range(0, 1<<42).Draw(t, "millis"),
			}
		}), 1, 20).Draw(t, "entries")
		data := encoded(compress.Compression(rapid.IntRange(0, 4).Draw(t, "codec")), 100, entries...)
		cutOff := data[:rapid.IntRange(0, len(data)-1).Draw(t, "tail")]
		skip := rapid.IntRange(0, len(entries)-1).Draw(t, "skip")

		b := Batch{Next: int64(100 + skip)}
		if err := b.decode(slices.Concat(data, cutOff), math.MaxInt); err != nil {
			t.Fatal(err)
		}
		same := slices.EqualFunc(b.Records, entries[skip:], func(r Record, e *entry) bool {
			return bytes.Equal(r.Key, e.key) && bytes.Equal(r.Value, e.value) && r.Time.UnixMilli() == e.millis
		})
		if !same || b.Next != int64(100+len(entries)) {
			t.Fatalf("got %+v", b)
		}
	})
}

func FuzzDecode(f *testing.F) {
	for codec := range compress.Zstd + 1 {
		f.Add(encoded(codec, 7, &entry{key: []byte("key"), value: bytes.Repeat([]byte("value"), 50)}, &entry{}))
	}
	f.Add(make([]byte, 100))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) >= batchHeaderBytes { // Get past the checksum.
			data = slices.Clone(data)
			be.PutUint32(data[atCRC:], crc32.Checksum(data[atAttributes:], castagnoli))
		}
		b := Batch{Next: 7, End: 1000}
		if err := b.decode(data, 1<<20); (err != nil) != (b.Unreadable > 0) || err != nil && b.Next == 7 {
			t.Fatalf("got %v with %d unreadable and next %d", err, b.Unreadable, b.Next)
		}
		last := int64(6)
		for _, r := range b.Records {
			if r.Offset <= last || r.Offset >= b.Next {
				t.Fatalf("offset %d comes after %d, and next is %d", r.Offset, last, b.Next)
			}
			last = r.Offset
		}
	})
}

func TestSharesAreEvenAndStayPut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		partitions := rapid.IntRange(1, 40).Draw(t, "partitions")
		claims := rapid.SliceOfN(rapid.SliceOf(rapid.IntRange(-1, 41)), 1, 8).Draw(t, "claims")
		shares := shareOut(partitions, claims)
		all := slices.Sorted(slices.Values(slices.Concat(shares...)))
		if len(all) != partitions || len(slices.Compact(all)) != partitions {
			t.Fatalf("got %v", shares)
		}
		for _, share := range shares {
			if extra := len(share) - partitions/len(shares); extra < 0 || extra > 1 {
				t.Fatalf("uneven: %v", shares)
			}
		}
		for m, share := range shareOut(partitions, append(shares, nil))[:len(shares)] {
			for _, p := range share {
				if !slices.Contains(shares[m], p) {
					t.Fatalf("partition %d moved between old members when one joined %v", p, shares)
				}
			}
		}
	})
}

// BenchmarkDecode decodes batches of one 2 KB record, as a quiet edge writes them.
func BenchmarkDecode(b *testing.B) {
	const records = 500
	var data []byte
	for offset := range int64(records) {
		data = append(data, encoded(compress.None, offset, &entry{value: make([]byte, 2048)})...)
	}
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		var batch Batch
		if err := batch.decode(data, math.MaxInt); err != nil || len(batch.Records) != records {
			b.Fatal(len(batch.Records), err)
		}
	}
}
