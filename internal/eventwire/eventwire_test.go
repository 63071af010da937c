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

// eachDamage checks two messages merged into one: cut at every length, and with each byte changed.
func eachDamage(t *testing.T, draw func(*rapid.T, *rapid.Generator[string]) proto.Message, check func(t *rapid.T, data []byte)) {
	rapid.Check(t, func(t *rapid.T) {
		var whole []byte
		for range 2 {
			var err error
			message := draw(t, rapid.StringN(0, 3, -1))
			if whole, err = (proto.MarshalOptions{Deterministic: true}).MarshalAppend(whole, message); err != nil {
				t.Fatal(err)
			}
		}
		damage := rapid.Byte().Draw(t, "damage")
		for i := range whole {
			damaged := slices.Clone(whole)
			damaged[i] = damage
			check(t, damaged)
			check(t, whole[:i+1])
		}
	})
}

func TestSkimAgreesWithProto(t *testing.T) {
	var c Codec
	draw := func(t *rapid.T, text *rapid.Generator[string]) proto.Message { return drawRecord(t, text) }
	eachDamage(t, draw, func(t *rapid.T, data []byte) {
		want := &storedv1.EventRecord{}
		wantErr := proto.Unmarshal(data, want)
		got, err := c.Skim(data)
		if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(withoutMaps(got), withoutMaps(want)) {
			t.Fatalf("%x: got %v and error %v, want %v and %v", data, got, err, want, wantErr)
		}
	})
}

func TestResponseAgreesWithProto(t *testing.T) {
	var c Codec
	draw := func(t *rapid.T, text *rapid.Generator[string]) proto.Message {
		return &kancav1.SubscribeResponse{
			Deliveries:    []*kancav1.Delivery{{Event: drawRecord(t, text).GetEvent(), Attempt: 2, AckToken: "a"}},
			Confirmations: []*kancav1.Confirmation{{AckToken: "b"}}, Status: &kancav1.StreamStatus{Detail: "c"},
		}
	}
	eachDamage(t, draw, func(t *rapid.T, data []byte) {
		got, want, lent := &kancav1.SubscribeResponse{}, &kancav1.SubscribeResponse{}, slices.Clone(data)
		err, wantErr := c.Response(lent, got), proto.Unmarshal(data, want)
		clear(lent) // gRPC reuses its buffers.
		if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(got, want) {
			t.Fatalf("%x: got %v and error %v, want %v and %v", data, got, err, want, wantErr)
		}
	})
}

func withoutMaps(r *storedv1.EventRecord) *storedv1.EventRecord {
	if r.Event != nil {
		r.Event.Attributes, r.Event.Headers = nil, nil
	}
	return r
}
