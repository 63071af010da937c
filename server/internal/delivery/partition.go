package delivery

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	storedv1 "github.com/kanca-dev/kanca/internal/gen/kanca/stored/v1"
	"github.com/kanca-dev/kanca/internal/record"
)

// partition is one that the group has assigned to this server.
type partition struct {
	number int
	view   View
	// claimID is that of a claim that has not been read back, or 0.
	claimID uint64
	// supersededAt is when another server's claim was last seen. Only a confirmation from after
	// that shows that the other server is the one that is out of date.
	supersededAt time.Time
	// tenure is nil unless the current term is this server's.
	*tenure
}

// tenure is an owner's working state. It lasts one term, and the ledger is enough to rebuild it.
type tenure struct {
	term, sequence int64

	// cursor is the next offset to scan. Below it, open holds the unsettled events, and followed
	// those of them that another event waits behind.
	cursor         int64
	open, followed *roaring64.Bitmap
	// successors remembers some of those other events, by the offset they wait behind.
	successors map[int64]Event
	// eligible holds events whose turn has come and that are not in hand.
	eligible *roaring64.Bitmap
	known    map[int64]Event // some of them
	// timer is at or before the first timer that has not been looked at.
	timer Timer

	items map[int64]*item
	// busy has the resources of the items, each with the events that were due meanwhile: at most
	// one extra and one other.
	busy map[record.Hash][]int64

	loadID     uint64
	loading    []*item
	loadsAfter time.Time

	// decided are the items for the next batch, and written those of the batch being written.
	decided, written []*item
	writing          bool
}

func (m *Machine) claim(p *partition, now time.Time) {
	if p.tenure != nil || p.claimID != 0 || m.confirmedAt.Before(p.supersededAt) {
		return
	}
	p.claimID = m.random.Uint64()>>1 + 1
	m.effects.Writes = append(m.effects.Writes, Write{p.number, &storedv1.Progress{
		Id: p.claimID, Seen: p.view.Seen(), Time: now.UnixMilli(),
		Change: &storedv1.Progress_Claim{Claim: &storedv1.Claim{}},
	}})
}

// Applied tells the machine what records did to a partition's ledger, in log order. The ledger is
// as the last of them left it.
func (m *Machine) Applied(now time.Time, number int, changes []Change) {
	p := m.partition(number)
	if p == nil {
		return
	}
	ledger := p.view.Ledger()
	for _, c := range changes {
		switch {
		case p.tenure != nil && c.Counted:
			m.follow(p, c)
		case p.claimID == 0 || c.ID != p.claimID:
		case ledger.Owner == p.claimID:
			p.claimID, p.tenure = 0, newTenure(ledger)
			return // The tenure starts from the ledger, which has the later changes in it.
		default:
			p.claimID = 0
			p.yield(now)
		}
	}
	if p.tenure != nil && ledger.Term != p.term {
		m.drop(p)
		p.yield(now)
	}
}

// yield delays the next claim if the term is another server's. After a seek it is nobody's.
func (p *partition) yield(now time.Time) {
	if p.view.Ledger().Owner != 0 {
		p.supersededAt = now
	}
}

func newTenure(ledger *Ledger) *tenure {
	return &tenure{
		term: ledger.Term, cursor: ledger.Floor,
		open: roaring64.New(), followed: roaring64.New(), eligible: roaring64.New(),
		successors: map[int64]Event{}, known: map[int64]Event{},
		items: map[int64]*item{}, busy: map[record.Hash][]int64{},
	}
}

func (m *Machine) follow(p *partition, c Change) {
	if c.Due != 0 && c.Due <= p.timer.Due {
		p.timer = Timer{Due: c.Due}
	}
	for _, w := range c.Freed {
		p.settled(w.Offset, w.Resource)
	}
	if !p.writing || c.Term != p.term || c.Sequence != p.sequence {
		return
	}
	for _, it := range p.written {
		m.storing--
		m.confirm(it, true)
		p.forget(it)
		if it.settles() {
			p.settled(it.Offset, it.Resource)
		}
	}
	clear(p.written)
	p.written, p.writing = p.written[:0], false
}

// settled gives the turn to the event that waited behind a settled one.
func (p *partition) settled(offset int64, resource record.Hash) {
	p.open.Remove(uint64(offset))
	if !p.followed.CheckedRemove(uint64(offset)) {
		return
	}
	if next, ok := p.successors[offset]; ok {
		delete(p.successors, offset)
		p.known[next.Offset] = next
		p.eligible.Add(uint64(next.Offset))
	} else if next := p.view.Next(resource, offset); next != None {
		p.eligible.Add(uint64(next))
	}
}

// forget lets go of an item, and frees its resource.
func (p *partition) forget(it *item) {
	delete(p.items, it.Offset)
	for _, offset := range p.busy[it.Resource] {
		p.eligible.Add(uint64(offset))
	}
	delete(p.busy, it.Resource)
}

// putBack lets go of an item that has no outcome, so that it is picked again.
func (p *partition) putBack(it *item) {
	p.forget(it)
	p.eligible.Add(uint64(it.Offset))
}

// drop ends a tenure or a claim. Whatever was not read back is left to the next owner.
func (m *Machine) drop(p *partition) {
	m.effects.Dropped = append(m.effects.Dropped, p.number)
	m.effects.Burials = slices.DeleteFunc(m.effects.Burials, func(b Burial) bool { return b.Partition == p.number })
	p.claimID = 0
	if p.tenure == nil {
		return
	}
	m.takeReady(func(it *item) bool { return it.partition == p })
	for _, it := range slices.SortedFunc(maps.Values(p.items), byOffset) {
		if it.outcome != nil {
			m.storing--
		} else if it.stream != nil {
			m.endLease(it)
		}
		m.confirm(it, false)
	}
	p.tenure = nil
}

func byOffset(a, b *item) int { return cmp.Compare(a.Offset, b.Offset) }
