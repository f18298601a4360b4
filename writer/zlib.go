package writer

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"hash"

	"github.com/klauspost/compress/zlib"
)

// NewZlibContainer is NewContainer inside a zlib stream, which SmartPerf opens from 5.1.0. As
// in a pipe, the header stays as it began, and a last record holds the hash. The file still loads wherever it is cut off.
func NewZlibContainer(file *File, clock int32) (Sink, error) {
	buffer := bufio.NewWriterSize(file, 64<<10)
	z := &zlibContainer{packer: zlib.NewWriter(buffer), buffer: buffer, file: file, digest: sha256.New()} // SmartPerf knows only the default level's mark
	header := newHeader(clock)
	return z, z.write(header[:])
}

type zlibContainer struct {
	packer *zlib.Writer
	buffer *bufio.Writer
	file   *File
	prefix []byte
	digest hash.Hash // of the records
}

func (z *zlibContainer) write(parts ...[]byte) error {
	for _, part := range parts {
		if _, err := z.packer.Write(part); err != nil {
			return err
		}
	}
	return cmp.Or(z.packer.Flush(), z.buffer.Flush())
}

func (z *zlibContainer) WriteRecord(name string, data []byte) error {
	z.prefix = framing(z.prefix, name, data)
	z.digest.Write(z.prefix)
	z.digest.Write(data)
	return z.write(z.prefix, data)
}

func (z *zlibContainer) Close() error {
	return cmp.Or(z.WriteRecord(DataRecord, digestBatch(z.digest)), z.packer.Close(), z.buffer.Flush(), z.file.Close())
}
