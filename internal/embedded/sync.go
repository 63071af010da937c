package embedded

import (
	"errors"
	"log/slog"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const parallelSyncs = 16

// syncer holds back every reply of the broker until all records produced before
// it are on the disk, so no client learns of a record that a power cut could
// undo. kfake's own SyncWrites ignores a failed fsync, and flushes one file at a
// time while all requests wait.
type syncer struct {
	dir    string
	log    *slog.Logger
	fake   *kfake.Cluster
	ready  chan struct{} // closed once fake is set
	broken atomic.Pointer[error]

	mu     sync.Mutex
	dirty  map[produced]struct{}
	marked atomic.Int64 // rises with each change to dirty

	flushing sync.Mutex
	flushed  atomic.Int64 // the value of marked that the disk has caught up with
	newest   sync.Map     // by folder, the base offset of the newest segment flushed
}

// produced is a partition as a request names it: by its topic's name or id.
type produced struct {
	topic  string
	id     [16]byte
	number int32
}

func newSyncer(dir string, log *slog.Logger) *syncer {
	return &syncer{dir: dir, log: log, ready: make(chan struct{}), dirty: map[produced]struct{}{}}
}

// watch lets clients be served. It first flushes what a killed process may have left in memory.
func (s *syncer) watch(fake *kfake.Cluster, flush bool) error {
	defer close(s.ready)
	if !flush {
		return nil
	}
	s.fake = fake
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Observe: true, Count: -1, When: s.mark})
	folders, err := partitionFolders(s.dir)
	if err != nil {
		return err
	}
	return s.flushFolders(folders)
}

// mark runs on kfake's one goroutine, just before that handles req.
func (s *syncer) mark(req kmsg.Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, topic := range req.(*kmsg.ProduceRequest).Topics {
		for _, p := range topic.Partitions {
			s.dirty[produced{topic.Topic, topic.TopicID, p.Partition}] = struct{}{}
		}
	}
	s.marked.Add(1)
	return false
}

// wait returns nil once everything marked before the call is on the disk.
// Callers that arrive during one flush share the next.
func (s *syncer) wait() error {
	target := s.marked.Load()
	if s.flushed.Load() >= target {
		return s.failure()
	}
	s.flushing.Lock()
	defer s.flushing.Unlock()
	if err := s.failure(); err != nil || s.flushed.Load() >= target {
		return err
	}
	s.mu.Lock()
	dirty, covered := s.dirty, s.marked.Load()
	s.dirty = map[produced]struct{}{}
	s.mu.Unlock()

	err := s.flush(dirty)
	if err == nil {
		s.flushed.Store(covered)
		return nil
	}
	s.fail(err)
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.dirty, dirty)
	return err
}

// fail reports err, and ends all replies if it is an errDisk.
func (s *syncer) fail(err error) {
	if errors.Is(err, errDisk) {
		s.broken.Store(&err)
	}
	s.log.Error("embedded broker cannot confirm writes", "error", err)
}

// close ends flushing, which would wait for ever on a closed kfake.
func (s *syncer) close() {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	s.broken.CompareAndSwap(nil, &net.ErrClosed)
}

func (s *syncer) failure() error {
	if err := s.broken.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *syncer) flush(dirty map[produced]struct{}) error {
	// This is answered by kfake's goroutine, so the requests marked have been written.
	_ = s.fake.ListenAddrs()
	var folders []string
	for p := range dirty {
		if p.topic == "" {
			if info := s.fake.TopicIDInfo(p.id); info != nil {
				p.topic = info.Topic
			}
		}
		folders = append(folders, folderOf(p.topic, p.number))
	}
	return s.flushFolders(folders)
}

func (s *syncer) flushFolders(folders []string) error {
	errs := make([]error, len(folders))
	slots := make(chan struct{}, parallelSyncs)
	var flushes sync.WaitGroup
	for i, folder := range folders {
		slots <- struct{}{}
		flushes.Go(func() {
			errs[i] = s.flushFolder(partitionPath(s.dir, folder))
			<-slots
		})
	}
	flushes.Wait()
	return errors.Join(errs...)
}

// flushFolder flushes the segments that can have grown, and the names of new ones.
// kfake does without its index files, so those are left to the system.
func (s *syncer) flushFolder(folder string) error {
	bases, err := segmentsIn(folder)
	if err != nil || len(bases) == 0 {
		return unlessMissing(err)
	}
	was, _ := s.newest.Load(folder)
	from := slices.IndexFunc(bases, func(base int64) bool { return was == base })
	for _, base := range bases[max(from, 0):] {
		if err := fsync(segmentPath(folder, base)); err != nil {
			return err
		}
	}
	if from == len(bases)-1 {
		return nil
	}
	if err := errors.Join(fsync(folder), fsync(filepath.Dir(folder)), fsync(s.dir)); err != nil {
		return err
	}
	s.newest.Store(folder, bases[len(bases)-1])
	return nil
}

// syncedListener yields connections whose replies wait for the disk.
type syncedListener struct {
	listener
	syncer *syncer
}

func (l syncedListener) Accept() (net.Conn, error) {
	conn, err := l.listener.Accept()
	if err != nil {
		return nil, err
	}
	<-l.syncer.ready
	return syncedConn{conn, l.syncer}, nil
}

type syncedConn struct {
	net.Conn
	syncer *syncer
}

func (c syncedConn) Write(reply []byte) (int, error) {
	if err := c.syncer.wait(); err != nil {
		return 0, err
	}
	return c.Conn.Write(reply)
}
