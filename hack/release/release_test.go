package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

func TestImageHasOneProgramForEachPlatform(t *testing.T) {
	programs := map[string][]byte{"amd64": program(t, elf.EM_X86_64), "arm64": program(t, elf.EM_AARCH64)}
	files := unpack(t, release(t, "image", "image.tar", "example.com/muster:v1",
		"linux/amd64="+write(t, "a", programs["amd64"]), "linux/arm64="+write(t, "b", programs["arm64"])))
	blob := func(d oci.Descriptor) []byte {
		content := files[blobPath(d)].content
		if digest.FromBytes(content) != d.Digest || int64(len(content)) != d.Size {
			t.Fatalf("the blob %s does not match its descriptor", d.Digest)
		}
		return content
	}

	top := parse[oci.Index](t, files[oci.ImageIndexFile].content).Manifests[0]
	if tag := top.Annotations[oci.AnnotationRefName]; tag != "v1" {
		t.Errorf("the tag is %q, want v1", tag)
	}
	got := map[string][]byte{}
	for _, descriptor := range parse[oci.Index](t, blob(top)).Manifests {
		manifest := parse[oci.Manifest](t, blob(descriptor))
		config, layer := parse[oci.Image](t, blob(manifest.Config)), gunzip(t, blob(manifest.Layers[0]))
		if config.RootFS.DiffIDs[0] != digest.FromBytes(layer) || config.Architecture != descriptor.Platform.Architecture {
			t.Errorf("the config for %s is that of another image: %+v", descriptor.Platform.Architecture, config)
		}
		got[config.Architecture] = unpack(t, layer)[strings.TrimPrefix(config.Config.Entrypoint[0], "/")].content
	}
	if diff := cmp.Diff(programs, got); diff != "" {
		t.Errorf("entry points (-want +got):\n%s", diff)
	}
}

func TestArchiveDependsOnContentAlone(t *testing.T) {
	tool, manual := write(t, "tool", []byte("#!")), write(t, "docs/manual.md", []byte("# Manual"))
	if err := os.Chmod(tool, 0o700); err != nil {
		t.Fatal(err)
	}
	first := release(t, "archive", "muster-v1.tar.gz", tool, filepath.Dir(manual))
	want := map[string]file{
		"muster-v1/tool":           {content: []byte("#!"), executable: true},
		"muster-v1/docs/manual.md": {content: []byte("# Manual")},
	}
	if diff := cmp.Diff(want, unpack(t, gunzip(t, first)), cmp.AllowUnexported(file{})); diff != "" {
		t.Errorf("files (-want +got):\n%s", diff)
	}

	if err := os.Chtimes(manual, time.Time{}, time.Unix(1e9, 0)); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(first, release(t, "archive", "muster-v1.tar.gz", tool, filepath.Dir(manual))) {
		t.Error("a file's time changed the archive")
	}
}

func TestChecksumsReadLikeThoseOfSha256sum(t *testing.T) {
	const want = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad  abc.txt\n"
	if got := string(release(t, "checksums", "SHA256SUMS", write(t, "abc.txt", []byte("abc")))); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRefusals(t *testing.T) {
	out, amd64 := filepath.Join(t.TempDir(), "out"), write(t, "amd64", program(t, elf.EM_X86_64))
	for phrase, args := range map[string][]string{
		"usage":                     {"image", out},
		"has no tag":                {"image", out, "muster", "linux/amd64=" + amd64},
		"must be lowercase":         {"image", out, "example.com/Muster:v1", "linux/amd64=" + amd64},
		"is not linux/ARCH=PROGRAM": {"image", out, "muster:v1", "darwin/amd64=" + amd64},
		"is not a Linux program":    {"image", out, "muster:v1", "linux/amd64=" + write(t, "script", []byte("#!/bin/sh"))},
		"no such file":              {"archive", out, out + ".absent"},
	} {
		if err := run(args); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("release %q: got the error %v, want one that says %q", args, err, phrase)
		}
	}
}

// release runs a command and returns the file that it made.
func release(t *testing.T, command, out string, args ...string) []byte {
	t.Helper()
	out = filepath.Join(t.TempDir(), out)
	if err := run(append([]string{command, out}, args...)); err != nil {
		t.Fatal(err)
	}
	content, err := os.ReadFile(out)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func write(t *testing.T, name string, content []byte) string {
	t.Helper()
	name = filepath.Join(t.TempDir(), name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, content, 0o644)); err != nil {
		t.Fatal(err)
	}
	return name
}

// program returns the smallest file that reads as a static Linux program.
func program(t *testing.T, machine elf.Machine) []byte {
	t.Helper()
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT)}
	copy(header.Ident[:], append([]byte(elf.ELFMAG), byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)))
	content, err := binary.Append(nil, binary.LittleEndian, header)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func parse[T any](t *testing.T, content []byte) (document T) {
	t.Helper()
	if err := json.Unmarshal(content, &document); err != nil {
		t.Fatal(err)
	}
	return document
}

func gunzip(t *testing.T, compressed []byte) []byte {
	t.Helper()
	r, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		t.Fatal(err)
	}
	content, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func unpack(t *testing.T, packed []byte) map[string]file {
	t.Helper()
	files := map[string]file{}
	for r := tar.NewReader(bytes.NewReader(packed)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		} else if err != nil {
			t.Fatal(err)
		}
		content, err := io.ReadAll(r)
		if err != nil {
			t.Fatal(err)
		}
		files[header.Name] = file{content: content, executable: header.Mode&0o001 != 0}
	}
}
