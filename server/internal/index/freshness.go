package index

import (
	"cmp"
	"slices"
	"time"

	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
	"github.com/kanca-dev/kanca/internal/record"
	"github.com/kanca-dev/kanca/server/internal/delivery"
)

const (
	// maxClockLead is how far ahead of its receipt an event's time may be and still count. One
	// wrong date would otherwise make every later event stale.
	maxClockLead = 5 * time.Minute
	// maxMarks bounds an object's marks. Events that arrive in order leave one.
	maxMarks = 16
)

// rank is how new an event says it is.
type rank struct {
	version, occurred       int64
	hasVersion, hasOccurred bool
}

func rankOf(e *kancav1.Event) rank {
	r := rank{version: e.GetVersion(), hasVersion: e.Version != nil}
	if at := e.GetOccurredAt(); at != nil && representable(at.AsTime()) {
		r.occurred, r.hasOccurred = at.AsTime().UnixNano(), true
	}
	return r
}

// representable reports whether a time fits Unix nanoseconds.
func representable(t time.Time) bool { return t.Year() >= 1970 && t.Year() < 2200 }

// usable leaves out a time that is far ahead of receipt.
func (r rank) usable(received int64) rank {
	if r.occurred > received+int64(maxClockLead) {
		r.occurred, r.hasOccurred = 0, false
	}
	return r
}

// compare is by version where both have one, and otherwise by time.
func (r rank) compare(other rank) (order int, comparable bool) {
	if r.hasVersion && other.hasVersion {
		return cmp.Compare(r.version, other.version), true
	}
	return cmp.Compare(r.occurred, other.occurred), r.hasOccurred && other.hasOccurred
}

// covers reports whether r is at least as new as other in every way that other can be compared.
func (r rank) covers(other rank) bool {
	return (!other.hasVersion || r.hasVersion && r.version >= other.version) &&
		(!other.hasOccurred || r.hasOccurred && r.occurred >= other.occurred)
}

func (r rank) encode(v value) value {
	return v.bool(r.hasVersion).int(r.version).bool(r.hasOccurred).int(r.occurred)
}

func (r *reader) rank() rank {
	return rank{hasVersion: r.bool(), version: r.int(), hasOccurred: r.bool(), occurred: r.int()}
}

// mark is an earlier event that a later one may yet be compared with.
type mark struct {
	rank
	received, offset int64
}

// object is what is remembered of an object, or of a resource, which usually is one too.
type object struct {
	// touched is the last record that changed it. It is pruned with that record.
	touched int64
	// last is a resource's last deliverable event.
	last  int64
	marks []mark
}

func (o *object) encode(v value) value {
	v = v.int(o.touched).int(o.last)
	for _, m := range o.marks {
		v = m.rank.encode(v).int(m.received).int(m.offset)
	}
	return v
}

func (r *reader) object() *object {
	o := &object{touched: r.int(), last: r.int()}
	for len(*r) > 0 {
		o.marks = append(o.marks, mark{r.rank(), r.int(), r.int()})
	}
	return o
}

// judge compares an event with the marks inside its window, and then leaves its own.
func (o *object) judge(m mark, window time.Duration) (freshness kancav1.Freshness, newer int64) {
	if !m.hasVersion && !m.hasOccurred {
		return kancav1.Freshness_FRESHNESS_UNKNOWN, delivery.None
	}
	o.marks = slices.DeleteFunc(o.marks, func(old mark) bool { return m.received-old.received > int64(window) })
	freshness, newer = kancav1.Freshness_FRESHNESS_NEWEST, delivery.None
	for _, old := range o.marks {
		switch order, comparable := m.compare(old.rank); {
		case !comparable || order > 0 || newer != delivery.None:
		case order < 0:
			freshness, newer = kancav1.Freshness_FRESHNESS_STALE, old.offset
		default:
			freshness = kancav1.Freshness_FRESHNESS_TIED
		}
	}
	// A mark that is no newer, and leaves the window no later, can never decide a verdict again.
	o.marks = slices.DeleteFunc(o.marks, func(old mark) bool { return m.covers(old.rank) && m.received >= old.received })
	if len(o.marks) == maxMarks {
		o.marks = o.marks[:maxMarks-1] // The first are the newest, so they matter most.
	}
	o.marks = append(o.marks, m)
	return freshness, newer
}

// object names what an entry's rank belongs to. It is zero if nothing is named.
func (e *Entry) object() record.Hash {
	switch {
	case e.objectID != "":
		return record.AliasKey(e.Source, "object", []byte(e.ResourceID), []byte(e.objectID))
	case e.ResourceID != "":
		return e.Resource
	}
	return record.Hash{}
}

func objectID(e *kancav1.Event) string {
	if e.GetObjectId() == e.GetResourceId() {
		return ""
	}
	return e.GetObjectId()
}

// Overtaken reports whether a subscription has acked a later arrival for the same object that is
// newer than the given event, or cannot be compared with it. It looks at up to 1,000 events.
func (x *Index) Overtaken(uid uint64, at Place, event *kancav1.Event) bool {
	own := rankOf(event).usable(event.GetReceivedAt().AsTime().UnixNano())
	looked := 0
	for later := range x.Timeline(record.Resource(event.GetSource(), event.GetResourceId(), event.GetId()), at.Offset+1) {
		if looked++; looked > 1000 {
			break
		}
		order, comparable := later.usable(later.Received).compare(own)
		if later.objectID == objectID(event) && (order > 0 || !comparable) && x.Acked(uid, later.Place()) {
			return true
		}
	}
	return false
}
