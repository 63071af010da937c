package embedded

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// kfake finds a partition's offsets in its records. Once retention has deleted
// them all, a restart would begin again at zero, and new events would reuse
// offsets that subscriptions have already settled. So the start of each partition
// is kept in a file, and put back before kfake opens the folder.

const startsFile = "starts.json"

// startOffsets are by the name of the partition's folder.
type startOffsets map[string]int64

func saveStarts(dir string, starts startOffsets) error {
	data, err := json.Marshal(starts)
	if err != nil {
		return err
	}
	return replaceFile(filepath.Join(dir, startsFile), data)
}

// restoreStarts gives each partition that has no records an empty, long expired
// batch just before its start, which the first pass of retention removes again.
func restoreStarts(dir string) (startOffsets, error) {
	path := filepath.Join(dir, startsFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return startOffsets{}, nil
	} else if err != nil {
		return nil, err
	}
	starts := startOffsets{}
	if err := json.Unmarshal(data, &starts); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	for name, start := range starts {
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
		if err := replaceFile(segmentPath(folder, start-1), emptyBatch(start-1)); err != nil {
			return nil, err
		}
	}
	return starts, nil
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
