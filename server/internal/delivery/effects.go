package delivery

import (
	"time"

	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
	storedv1 "github.com/kanca-dev/kanca/internal/gen/kanca/stored/v1"
)

// Effects are what a Machine asks its caller to do.
type Effects struct {
	// Dropped are partitions whose earlier writes, loads and burials may be given up.
	Dropped []int
	Writes  []Write
	Loads   []Load
	Burials []Burial
	// Sends and Confirmations are in order for each stream.
	Sends         []Send
	Confirmations []Confirmation
	// Finished are cleanly closed streams whose last confirmation has now been given.
	Finished []StreamID
	// Wake is when Step must next be called if nothing else happens. Zero means never.
	Wake time.Time
}

// Write is a record to append to the progress topic, as often as it takes. The caller fills in
// the format, the subscription's uid and the actor.
type Write struct {
	Partition int
	Record    *storedv1.Progress
}

// Load asks for events to be read and judged. Answer with Machine.Loaded or Machine.LoadFailed.
type Load struct {
	ID        uint64
	Partition int
	Events    []Wanted
}

// Wanted is an event to load. A redriven one is read from its dead letter.
type Wanted struct {
	Event
	Cause kancav1.DeliveryCause
	Extra bool
}

// Verdict is what loading made of one event. At most one of Body, Skip and FilterError is set.
type Verdict struct {
	// Body is the encoded kanca.v1.Event to send, and External says that its payload was left out.
	Body     []byte
	External bool
	// Freshness and PossibleReplay are what the delivery will say.
	Freshness      kancav1.Freshness
	PossibleReplay bool

	Skip        kancav1.SkipReason
	FilterError string
}

// Burial asks for an event to be written to the dead-letters topic. Answer with Machine.Buried.
type Burial struct {
	Partition int
	Offset    int64
	// Step sets it aside.
	Step *kancav1.Step
}

// Send is a delivery.
type Send struct {
	Stream    StreamID
	Token     uint64
	Partition int
	Offset    int64
	Attempt   int32
	Cause     kancav1.DeliveryCause
	Lease     time.Duration
	Verdict
}

// Confirmation closes a delivery: its settlement took effect, or its lease ended.
type Confirmation struct {
	Stream    StreamID
	Token     uint64
	Confirmed bool
}
