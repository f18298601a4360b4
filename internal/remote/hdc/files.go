package hdc

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

// attempts is how often a file is transferred before a wrong hash is final.
const attempts = 3

// A File is one of the device's.
type File struct {
	Path string
	Size int64
	hash string
}

func hashOf(contents []byte) string { return fmt.Sprintf("%x", sha256.Sum256(contents)) }

// Has reports whether the file at a plain path has these contents.
func (l *Link) Has(ctx context.Context, path string, contents []byte) (has bool, err error) {
	hash := hashOf(contents)
	_, err = l.Stream(ctx, "sha256sum "+path, func(line string) { has = has || strings.HasPrefix(line, hash) })
	return has, err
}

// Send writes a file at a plain path.
func (l *Link) Send(ctx context.Context, path string, contents []byte) error {
	name := rand.Text()
	if err := os.WriteFile(filepath.Join(l.scratch, name), contents, 0o600); err != nil {
		return err
	}
	for range attempts {
		if err := l.demand(ctx, "FileTransfer finish", "file", "send", name, path); err != nil {
			return err
		}
		if arrived, err := l.Has(ctx, path, contents); arrived || err != nil {
			return err
		}
	}
	return fmt.Errorf("%s did not arrive whole on the device in %d attempts; its disk may be full", path, attempts)
}

// List returns the files in a folder with a plain path, except the hidden ones.
func (l *Link) List(ctx context.Context, dir string) ([]File, error) {
	// A name may hold any byte, so it comes in base64.
	lines, err := l.Run(ctx, "cd "+dir+` && for name in *; do [ ! -f "$name" ] || `+
		`echo $(wc -c <"$name") $(sha256sum <"$name") $(printf %s "$name" | base64); done`)
	if err != nil {
		return nil, err
	}
	var files []File
	for _, line := range lines {
		file, ok := parseFile(dir, line)
		if !ok {
			return nil, fmt.Errorf("cannot list %s on the device: it answered %q", dir, line)
		}
		files = append(files, file)
	}
	return files, nil
}

// parseFile reads "SIZE HASH - NAME", where base64 may have broken the name into several words.
func parseFile(dir, line string) (File, bool) {
	words := strings.Fields(line)
	if len(words) < 4 {
		return File{}, false
	}
	size, sizeErr := strconv.ParseInt(words[0], 10, 64)
	name, nameErr := base64.StdEncoding.DecodeString(strings.Join(words[3:], ""))
	isName := nameErr == nil && len(name) > 0 && name[0] != '.' && !strings.ContainsAny(string(name), "/\x00")
	return File{dir + "/" + string(name), size, words[1]}, sizeErr == nil && isName
}

// Receive copies a file that List gave, and returns the path of the copy, which lasts until Close.
func (l *Link) Receive(ctx context.Context, file File) (string, error) {
	source, err := l.underPlainName(ctx, file.Path)
	if err != nil {
		return "", err
	}
	name := rand.Text()
	local := filepath.Join(l.scratch, name)
	var copied File
	for range attempts {
		if err := l.demand(ctx, "FileTransfer finish", "file", "recv", source, name); err != nil {
			return "", err
		}
		if copied, err = describe(local); err != nil || copied.hash == file.hash {
			return local, err
		}
	}
	return "", fmt.Errorf("%s did not arrive whole in %d attempts: hdc brought %d of its %d bytes, with another hash", file.Path, attempts, copied.Size, file.Size)
}

// underPlainName returns a path at which hdc can find a file's contents.
func (l *Link) underPlainName(ctx context.Context, file string) (string, error) {
	if IsPlain(file) {
		return file, nil
	}
	script, duplicate := path.Dir(file)+"/.duplicate.sh", path.Dir(file)+"/.duplicate"
	if err := l.Send(ctx, script, []byte("cat "+Quote(file)+" >"+duplicate+"\n")); err != nil {
		return "", err
	}
	_, err := l.Run(ctx, ". "+script)
	return duplicate, err
}

func describe(local string) (File, error) {
	file, err := os.Open(local)
	if err != nil {
		return File{}, err
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	return File{local, size, hex.EncodeToString(hash.Sum(nil))}, err
}
