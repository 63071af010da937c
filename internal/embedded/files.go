package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// partitionsDir is where kfake keeps its segments, as TOPIC-NUMBER/BASE.dat.
const partitionsDir = "partitions"

// errDisk is final. After a failed fsync the system may have dropped the data,
// and a second one would then succeed without it.
var errDisk = errors.New("the embedded broker could not save to its disk; check the disk and restart")

func partitionFolders(dir string) (names []string, _ error) {
	entries, err := os.ReadDir(filepath.Join(dir, partitionsDir))
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, unlessMissing(err)
}

func folderOf(topic string, number int32) string {
	return fmt.Sprintf("%s-%d", url.PathEscape(topic), number)
}

// partitionIn is the reverse of folderOf.
func partitionIn(folder string) (topic string, number int32, ok bool) {
	cut := strings.LastIndexByte(folder, '-')
	topic, badTopic := url.PathUnescape(folder[:max(cut, 0)])
	n, badNumber := strconv.ParseInt(folder[cut+1:], 10, 32)
	return topic, int32(n), badTopic == nil && badNumber == nil
}

func partitionPath(dir, folder string) string { return filepath.Join(dir, partitionsDir, folder) }

// segmentsIn returns the base offsets of a partition's segments, in order.
func segmentsIn(folder string) (bases []int64, _ error) {
	files, err := os.ReadDir(folder)
	for _, file := range files {
		name, isSegment := strings.CutSuffix(file.Name(), ".dat")
		if base, err := strconv.ParseInt(name, 10, 64); isSegment && err == nil {
			bases = append(bases, base)
		}
	}
	slices.Sort(bases)
	return bases, err
}

func segmentPath(folder string, base int64) string {
	return filepath.Join(folder, fmt.Sprintf("%d.dat", base))
}

// fsync flushes a file or folder.
func fsync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return unlessMissing(err)
	}
	if err = f.Sync(); err != nil {
		err = fmt.Errorf("%w: %w", errDisk, err)
	}
	return errors.Join(err, f.Close())
}

// replaceFile leaves either the old contents or the new ones, whatever fails.
func replaceFile(path string, data []byte) error {
	temporary := path + ".tmp"
	if err := os.WriteFile(temporary, data, 0o600); err != nil {
		return err
	}
	if err := fsync(temporary); err != nil {
		return err
	}
	if err := os.Rename(temporary, path); err != nil {
		return err
	}
	return fsync(filepath.Dir(path))
}

// unlessMissing forgives what retention has deleted, or no write has created.
func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
