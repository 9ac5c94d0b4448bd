package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

type file struct {
	name       string
	content    []byte
	executable bool
}

// archive packs files and directories under one top directory, named after the archive.
func archive(out string, roots []string) ([]byte, error) {
	top := strings.TrimSuffix(filepath.Base(out), ".tar.gz")
	var files []file
	for _, root := range roots {
		err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			info, err := entry.Info()
			if err != nil {
				return err
			}
			content, err := os.ReadFile(name)
			inside := path.Join(top, filepath.Base(root), filepath.ToSlash(strings.TrimPrefix(name, filepath.Clean(root))))
			files = append(files, file{inside, content, info.Mode()&0o100 != 0})
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	packed, err := pack(files)
	if err != nil {
		return nil, err
	}
	return compress(packed)
}

// checksums has the format of sha256sum, which not every system has.
func checksums(names []string) ([]byte, error) {
	var lines []byte
	for _, name := range names {
		content, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		lines = fmt.Appendf(lines, "%x  %s\n", sha256.Sum256(content), filepath.Base(name))
	}
	return lines, nil
}

// pack makes a tar file that records no owner and no time.
func pack(files []file) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range files {
		header := &tar.Header{Name: f.name, Size: int64(len(f.content)), Mode: 0o644, ModTime: time.Unix(0, 0)}
		if f.executable {
			header.Mode = 0o755
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}

func compress(content []byte) ([]byte, error) {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	if _, err := w.Write(content); err != nil {
		return nil, err
	}
	err := w.Close()
	return out.Bytes(), err
}
