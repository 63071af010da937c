package delivery

import (
	"iter"

	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
	storedv1 "github.com/kanca-dev/kanca/internal/gen/kanca/stored/v1"
	"github.com/kanca-dev/kanca/internal/record"
)

// Event is what the rules need to know about a record of the events topic.
type Event struct {
	Offset int64
	// Previous is the last deliverable event before it with the same key, or None.
	Previous int64
	// Newer is the event that made it stale, or None.
	Newer    int64
	Resource record.Hash
	// Size is the record's, in bytes.
	Size           int
	Freshness      kancav1.Freshness
	PossibleReplay bool
	// Passed marks a duplicate or a foreign record, which nobody gets.
	Passed bool
}

// Wait is an event that has a recorded outcome or command, and is not done with.
type Wait struct {
	Offset int64
	// Due is in Unix milliseconds. It is 0 while the event is held, or queued behind another extra.
	Due int64
	// Cause is what its next delivery will say.
	Cause         kancav1.DeliveryCause
	Failures      int32
	BrokenStreams int32
	// Held marks a dead letter that holds up its resource.
	Held bool
	// Extra marks a settled event that an operator asked for again. The extras of a resource go
	// out one at a time, lowest offset first.
	Extra bool
	// Resource is set for held events and extras.
	Resource record.Hash
}

// Timer is a due Wait's place in the order of due times.
type Timer struct{ Due, Offset int64 }

// Store keeps the parts of a ledger that can outgrow memory. Reads see earlier writes. A store
// that fails returns nothing and remembers the error; its owner must then discard the ledger.
type Store interface {
	Wait(offset int64) (Wait, bool)
	// Waits yields those below an offset, lowest first. They may be changed meanwhile.
	Waits(below int64) iter.Seq[Wait]
	PutWait(Wait)
	DeleteWait(Wait)
	// FirstExtra returns the resource's extra with the lowest offset.
	FirstExtra(resource record.Hash) (Wait, bool)

	// Letter returns the DEAD outcome of an event whose dead letter is listed or being redriven.
	Letter(offset int64) *storedv1.Outcome
	PutLetter(dead *storedv1.Outcome)
	DeleteLetter(dead *storedv1.Outcome)
	// ListLetter shows or hides a letter that has been put, and reports whether that changed anything.
	ListLetter(dead *storedv1.Outcome, listed bool) bool

	// AddStep adds to the history of each event.
	AddStep(step *kancav1.Step, offsets []int64)
	// AddSettled and ClearSettled keep the offsets that are settled at or above the floor.
	AddSettled(offsets []int64)
	ClearSettled()
	// AddExpired notes that the unsettled events from one offset up to another expired.
	AddExpired(from, to int64)
	// FirstSight notes a command's id, and reports whether it is new.
	FirstSight(id uint64) bool
}

// View is what a Machine reads about one partition. The events may grow at any time. The rest
// must stand still during a call to the Machine, which must have been told of every Change so far.
type View interface {
	Ledger() *Ledger
	// Seen is the next offset that the server will read in the progress partition.
	Seen() int64
	Wait(offset int64) (Wait, bool)
	// Timers yields from the given one on.
	Timers(from Timer) iter.Seq[Timer]

	// End is the offset after the last indexed event.
	End() int64
	Events(from int64) iter.Seq[Event]
	Event(offset int64) (Event, bool)
	// Next returns the resource's first deliverable event after an offset, or None.
	Next(resource record.Hash, after int64) int64
}

// LetterResource is the resource of a dead letter's event.
func LetterResource(dead *storedv1.Outcome) record.Hash {
	e := dead.GetLetter().GetEvent()
	return record.Resource(e.GetSource(), e.GetResourceId(), e.GetId())
}
