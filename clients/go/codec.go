package kanca

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
	"github.com/kanca-dev/kanca/internal/eventwire"
)

// streamCodec is gRPC's codec for one Subscribe call, with a faster way to read its responses.
type streamCodec struct {
	encoding.CodecV2
	events eventwire.Codec
}

func newStreamCodec() *streamCodec { return &streamCodec{CodecV2: encoding.GetCodecV2(proto.Name)} }

func (c *streamCodec) Unmarshal(data mem.BufferSlice, into any) error {
	response, ok := into.(*kancav1.SubscribeResponse)
	if !ok {
		return c.CodecV2.Unmarshal(data, into)
	}
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	return c.events.Response(whole.ReadOnlyData(), response)
}
