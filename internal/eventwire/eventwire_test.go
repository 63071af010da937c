package eventwire

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
	storedv1 "github.com/kanca-dev/kanca/internal/gen/kanca/stored/v1"
)

func drawRecord(t *rapid.T, text *rapid.Generator[string]) *storedv1.EventRecord {
	return &storedv1.EventRecord{
		Format: 1, DedupWindow: durationpb.New(time.Hour),
		Event: &kancav1.Event{
			Id: rapid.String().Draw(t, "id"), Payload: rapid.SliceOf(rapid.Byte()).Draw(t, "payload"),
			Version:    rapid.Ptr(rapid.Int64(), true).Draw(t, "version"),
			Attributes: rapid.MapOfN(text, text, 0, 3).Draw(t, "attributes"),
			Headers:    rapid.MapOfN(text, text, 0, 3).Draw(t, "headers"),
			Warnings:   rapid.SliceOfN(rapid.String(), 0, 2).Draw(t, "warnings"),
		},
	}
}

func TestAppendAgreesWithProto(t *testing.T) {
	var c Codec
	rapid.Check(t, func(t *rapid.T) {
		r := drawRecord(t, rapid.OneOf(rapid.String(), rapid.StringN(100, 200, -1), rapid.SampledFrom([]string{"", "a", "b", "\xff"})))
		want := proto.Clone(r)
		_, wantErr := proto.Marshal(r)
		data, err := c.Append([]byte("kept"), r)
		if (err == nil) != (wantErr == nil) || !proto.Equal(r, want) {
			t.Fatalf("got error %v, want %v; the record is now %v", err, wantErr, r)
		}
		if got := new(storedv1.EventRecord); err == nil && (proto.Unmarshal(data[len("kept"):], got) != nil || !proto.Equal(got, want)) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestSkimAgreesWithProtoOnDamagedRecords(t *testing.T) {
	var c Codec
	rapid.Check(t, func(t *rapid.T) {
		var whole []byte
		for range rapid.IntRange(1, 2).Draw(t, "records merged") {
			var err error
			if whole, err = (proto.MarshalOptions{Deterministic: true}).MarshalAppend(whole, drawRecord(t, rapid.StringN(0, 5, -1))); err != nil {
				t.Fatal(err)
			}
		}
		damage := rapid.Byte().Draw(t, "damage")
		for i := range whole {
			damaged := slices.Clone(whole)
			damaged[i] = damage
			for _, data := range [][]byte{damaged, whole[:i+1]} {
				want := &storedv1.EventRecord{}
				wantErr := proto.Unmarshal(data, want)
				got, err := c.Skim(data)
				if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(withoutMaps(got), withoutMaps(want)) {
					t.Fatalf("%x: got %v and error %v, want %v and %v", data, got, err, want, wantErr)
				}
			}
		}
	})
}

func withoutMaps(r *storedv1.EventRecord) *storedv1.EventRecord {
	if r.Event != nil {
		r.Event.Attributes, r.Event.Headers = nil, nil
	}
	return r
}
