package embedded

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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
		folder := partitionPath(dir, name)
		bases, err := segmentsIn(folder)
		if errors.Is(err, fs.ErrNotExist) || len(bases) > 0 {
			continue // The topic was deleted, or its records show where it is.
		} else if err != nil {
			return nil, err
		}
		if err := replaceFile(segmentPath(folder, start-1), emptyBatch(start-1)); err != nil {
			return nil, err
		}
	}
	return starts, nil
}
