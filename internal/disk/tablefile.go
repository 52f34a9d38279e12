package disk

import (
	"bufio"
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A tableFile is where Pebble's writer puts a table. Its own kind makes a system call for every
// block, and leaves the disk idle until the end.
type tableFile struct {
	file   vfs.File
	buffer *bufio.Writer
}

func createTableFile(path string) (*tableFile, error) {
	file, err := vfs.Default.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	file = vfs.NewSyncingFile(file, vfs.SyncingFileOptions{BytesPerSync: 4 << 20})
	return &tableFile{file, bufio.NewWriterSize(file, 256<<10)}, nil
}

func (t *tableFile) Write(block []byte) error {
	_, err := t.buffer.Write(block)
	return err
}

func (t *tableFile) Finish() error {
	return errors.Join(t.buffer.Flush(), t.file.Sync(), t.file.Close())
}

func (t *tableFile) Abort() { _ = t.file.Close() } // the caller has the first error, and removes the file
