package embedded

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// kfake finds a partition's offsets in its records. Once retention has deleted
// them all, a restart would begin again at zero, and new events would reuse
// offsets that subscriptions have already settled. So the end of each partition
// is kept in a file, and put back before kfake opens the folder.

const (
	endsFile      = "ends.json"
	partitionsDir = "partitions" // kfake's: it holds TOPIC-NUMBER/BASE.dat
)

// endOffsets are by the name of the partition's folder.
type endOffsets map[string]int64

func (b *Broker) saveEnds() error {
	folders, err := os.ReadDir(filepath.Join(b.cfg.Dir, partitionsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	ends := endOffsets{}
	for _, folder := range folders {
		name := folder.Name()
		cut := strings.LastIndexByte(name, '-')
		topic, badTopic := url.PathUnescape(name[:max(cut, 0)])
		number, badNumber := strconv.ParseInt(name[cut+1:], 10, 32)
		if badTopic != nil || badNumber != nil {
			continue
		}
		if info := b.fake.PartitionInfo(topic, int32(number)); info != nil && info.HighWatermark > 0 {
			ends[name] = info.HighWatermark
		}
	}
	if maps.Equal(ends, b.ends) {
		return nil
	}
	data, err := json.Marshal(ends)
	if err == nil {
		err = replaceFile(filepath.Join(b.cfg.Dir, endsFile), data)
	}
	if err == nil {
		b.ends = ends
	}
	return err
}

// restoreEnds gives each partition that has no records an empty, long expired
// batch at its last offset, which the first pass of retention removes again.
func restoreEnds(dir string) (endOffsets, error) {
	path := filepath.Join(dir, endsFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var ends endOffsets
	if err := json.Unmarshal(data, &ends); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	for name, end := range ends {
		folder := filepath.Join(dir, partitionsDir, name)
		files, err := os.ReadDir(folder)
		if errors.Is(err, fs.ErrNotExist) {
			continue // The topic was deleted.
		} else if err != nil {
			return nil, err
		}
		holdsRecords := func(file fs.DirEntry) bool { return startsWithBatch(filepath.Join(folder, file.Name())) }
		if slices.ContainsFunc(files, holdsRecords) {
			continue
		}
		if err := replaceFile(filepath.Join(folder, fmt.Sprintf("%d.dat", end-1)), emptyBatch(end-1)); err != nil {
			return nil, err
		}
	}
	return ends, nil
}

// batchPrefixBytes covers a batch's offset and its length, which counts the rest.
const batchPrefixBytes = 12

// startsWithBatch reports whether path is a segment with more than a torn first write.
func startsWithBatch(path string) bool {
	if filepath.Ext(path) != ".dat" {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return true // kfake will report it.
	}
	defer func() { _ = f.Close() }()
	var prefix [batchPrefixBytes]byte
	if _, err := f.ReadAt(prefix[:], 0); err != nil {
		return false
	}
	length := int64(binary.BigEndian.Uint32(prefix[8:]))
	_, err = f.ReadAt(prefix[:1], batchPrefixBytes+length-1)
	return length > 0 && err == nil
}

func emptyBatch(offset int64) []byte {
	const checksumFrom = 21
	batch := kmsg.RecordBatch{FirstOffset: offset, Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1}
	raw := batch.AppendTo(nil)
	batch.Length = int32(len(raw) - batchPrefixBytes)
	batch.CRC = int32(crc32.Checksum(raw[checksumFrom:], crc32.MakeTable(crc32.Castagnoli)))
	return batch.AppendTo(nil)
}

// replaceFile leaves either the old contents or the new ones, whatever fails.
func replaceFile(path string, data []byte) error {
	f, err := os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
