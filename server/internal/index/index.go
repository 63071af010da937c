// Package index is a server's local digest of the Kafka topics: ids, verdicts and outcomes, and no
// payloads. It is a function of the log, so it can be deleted at any time.
//
// It keeps no write-ahead log. Each write carries the position that it read up to, so after a
// crash the index is as it was a little earlier, and reading resumes from there.
//
// Reads return no errors. A failure makes them return nothing and is remembered: check Err before
// acting on what was read.
package index

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// The index uses about this much memory, however many events it holds: the cache, which the
// memtables are taken from.
const (
	cacheSize    = 128 << 20
	memTableSize = 24 << 20
)

// ErrNewerFormat is returned for a record that a later version of Kanca wrote.
var ErrNewerFormat = errors.New("a newer version of Kanca has written to these topics: upgrade this server")

// Options say which index to open.
type Options struct {
	// Dir is its folder. If it is empty, the index is kept in memory.
	Dir string
	// Identity is that of the topics. An index of other topics is discarded.
	Identity   string
	Partitions int
	// Rebuild discards what the folder holds.
	Rebuild bool
	Logger  *slog.Logger
}

// Index is safe for concurrent use until it is closed.
type Index struct {
	db     *pebble.DB
	lock   *pebble.Lock
	logger *slog.Logger

	failure  error
	failed   chan struct{}
	failOnce sync.Once

	events     eventState
	progress   progressState
	rejections rejectionState
}

// Place is where a record is in the events topic.
type Place struct {
	Partition int
	Offset    int64
}

// Compare orders places by partition, and then by offset.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Partition, other.Partition), cmp.Compare(p.Offset, other.Offset))
}

// Open opens the index in a folder, and starts an empty one if that is missing or unusable.
func Open(o Options) (*Index, error) {
	fs := vfs.Default
	if o.Dir == "" {
		fs = vfs.NewMem()
	}
	if err := fs.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the index folder: %w", err)
	}
	lock, err := pebble.LockDirectory(o.Dir, fs)
	if err != nil {
		return nil, fmt.Errorf("lock the index in %s (each server needs a data_dir of its own): %w", o.Dir, err)
	}
	if !o.Rebuild {
		x, err := open(o, fs, lock)
		if err == nil {
			return x, nil
		}
		o.Logger.Warn("the index is unusable and will be rebuilt from Kafka", "error", err)
	}
	if err := empty(o.Dir); err != nil {
		return nil, errors.Join(fmt.Errorf("empty the index folder: %w", err), lock.Close())
	}
	x, err := open(o, fs, lock)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("create the index in %s: %w", o.Dir, err), lock.Close())
	}
	return x, nil
}

func empty(dir string) error {
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if file.Name() != "LOCK" {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, file.Name())))
		}
	}
	return err
}

func open(o Options, fs vfs.FS, lock *pebble.Lock) (*Index, error) {
	x := &Index{lock: lock, logger: o.Logger, failed: make(chan struct{})}
	options := &pebble.Options{
		FS: fs, Lock: lock, Logger: pebbleLogger{o.Logger},
		FormatMajorVersion: pebble.FormatNewest,
		DisableWAL:         true,
		CacheSize:          cacheSize, MemTableSize: memTableSize, MemTableStopWritesThreshold: 3,
		L0CompactionThreshold: 8, L0StopWritesThreshold: 48, LBaseMaxBytes: 256 << 20,
		FlushDelayDeleteRange: time.Minute,
		EventListener: &pebble.EventListener{
			DataCorruption:  func(info pebble.DataCorruptionInfo) { x.fail(fmt.Errorf("%s is corrupt", info.Path)) },
			BackgroundError: x.fail,
		},
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	db, err := pebble.Open(o.Dir, options)
	if err != nil {
		return nil, err
	}
	x.db = db
	identity := layoutVersion + " " + o.Identity
	if !x.get(db, newKey(tableIdentity), func(r reader) {
		if string(r) != identity {
			x.fail(errors.New("it was made by another version of Kanca, or from other topics"))
		}
	}) {
		x.fail(db.Set(newKey(tableIdentity), []byte(identity), pebble.NoSync))
	}
	x.loadEvents(o.Partitions)
	x.loadProgress(o.Partitions)
	x.loadRejections()
	if err := x.Err(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return x, nil
}

// Close saves the index, unless it has failed.
func (x *Index) Close() error {
	var err error
	if flushed, flushErr := x.db.AsyncFlush(); flushErr != nil {
		err = flushErr
	} else {
		select {
		case <-flushed:
		case <-x.failed:
		}
	}
	return errors.Join(err, x.db.Close(), x.lock.Close())
}

// Failed is closed once the index has failed. It must then be closed and rebuilt.
func (x *Index) Failed() <-chan struct{} { return x.failed }

// Err returns the failure, if there was one.
func (x *Index) Err() error {
	select {
	case <-x.failed:
		return x.failure
	default:
		return nil
	}
}

// DiskSize is in bytes.
func (x *Index) DiskSize() uint64 { return x.db.Metrics().DiskSpaceUsage() }

func (x *Index) fail(err error) {
	if err != nil {
		x.failOnce.Do(func() {
			x.failure = fmt.Errorf("index: %w", err)
			close(x.failed)
		})
	}
}

// get passes a key's value to read, which must not keep it, and reports whether there was one.
func (x *Index) get(from pebble.Reader, k key, read func(reader)) bool {
	v, closer, err := from.Get(k)
	if err != nil {
		if !errors.Is(err, pebble.ErrNotFound) {
			x.fail(err)
		}
		return false
	}
	if read != nil {
		read(v)
	}
	x.fail(closer.Close())
	return true
}

// scan yields the keys from lower up to upper, with their values. Neither may be kept.
func (x *Index) scan(from pebble.Reader, lower, upper key) iter.Seq2[[]byte, reader] {
	return x.walk(from, lower, upper, (*pebble.Iterator).First, (*pebble.Iterator).Next)
}

// scanBack is scan from the other end.
func (x *Index) scanBack(lower, upper key) iter.Seq2[[]byte, reader] {
	return x.walk(x.db, lower, upper, (*pebble.Iterator).Last, (*pebble.Iterator).Prev)
}

func (x *Index) walk(from pebble.Reader, lower, upper key, first, next func(*pebble.Iterator) bool) iter.Seq2[[]byte, reader] {
	return func(yield func([]byte, reader) bool) {
		if string(lower) >= string(upper) {
			return
		}
		it, err := from.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
		if err != nil {
			x.fail(err)
			return
		}
		defer func() { x.fail(it.Close()) }()
		for ok := first(it); ok && yield(it.Key(), it.Value()); ok = next(it) {
		}
	}
}

// writer gathers changes that are made together or not at all.
type writer struct {
	*pebble.Batch
	index *Index
}

func (x *Index) newWriter() writer { return writer{x.db.NewBatch(), x} }

// newReadingWriter returns a writer that can be read, and shows its own changes.
func (x *Index) newReadingWriter() writer { return writer{x.db.NewIndexedBatch(), x} }

func (w writer) set(k key, v []byte) { w.index.fail(w.Set(k, v, nil)) }
func (w writer) delete(k key)        { w.index.fail(w.Delete(k, nil)) }

// deleteRange writes nothing for an empty range, since each range deletion slows reads for a time.
func (w writer) deleteRange(lower, upper key) {
	var from pebble.Reader = w.index.db
	if w.Indexed() {
		from = w.Batch
	}
	for range w.index.scan(from, lower, upper) {
		w.index.fail(w.DeleteRange(lower, upper, nil))
		return
	}
}

// commit applies the changes, unless they may rest on a read that failed.
func (w writer) commit() error {
	if w.index.Err() == nil && !w.Empty() {
		w.index.fail(w.Commit(pebble.NoSync))
	}
	w.index.fail(w.Close())
	return w.index.Err()
}

type pebbleLogger struct{ *slog.Logger }

func (pebbleLogger) Infof(string, ...any) {}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.Error("index storage error", "error", fmt.Sprintf(format, args...))
}

// Fatalf must not return.
func (pebbleLogger) Fatalf(format string, args ...any) {
	panic("index storage: " + fmt.Sprintf(format, args...))
}
