package main

import (
	"bytes"
	_ "crypto/sha256" // The digest package uses it only if it is linked.
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	entrypoint = "muster-scheduler"
	// user is numeric, so that the kubelet can check runAsNonRoot without an /etc/passwd.
	user = "65532:65532"
)

var schemaVersion = specs.Versioned{SchemaVersion: 2}

// dockerImage is an entry of manifest.json, which `docker load` reads in place of the OCI index.
type dockerImage struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// layout collects the files of an OCI image layout, and the first error in making them.
type layout struct {
	files []file
	err   error
}

// image returns an OCI archive with one image for each OS/ARCH=PROGRAM. An image holds nothing but its program.
func image(name string, programs []string) ([]byte, error) {
	parsed, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return nil, fmt.Errorf("image name %q: %w", name, err)
	}
	tagged, ok := parsed.(reference.NamedTagged)
	if !ok {
		return nil, fmt.Errorf("image name %q has no tag", name)
	}
	var l layout
	var manifests []oci.Descriptor
	for _, program := range programs {
		platform, layer, err := programLayer(program)
		if err != nil {
			return nil, err
		}
		manifest := l.addImage(platform, layer)
		// Docker's older format has one image to a name.
		if len(manifests) == 0 {
			l.addFile("manifest.json", []dockerImage{{
				Config:   blobPath(manifest.Config),
				RepoTags: []string{reference.FamiliarString(tagged)},
				Layers:   []string{blobPath(manifest.Layers[0])},
			}})
		}
		descriptor := l.addBlob(oci.MediaTypeImageManifest, l.marshal(manifest))
		descriptor.Platform = &platform
		manifests = append(manifests, descriptor)
	}
	top := manifests[0]
	if len(manifests) > 1 {
		top = l.addBlob(oci.MediaTypeImageIndex, l.marshal(index(manifests...)))
	}
	top.Annotations = map[string]string{oci.AnnotationRefName: tagged.Tag(), "io.containerd.image.name": tagged.String()}
	l.addFile(oci.ImageIndexFile, index(top))
	l.addFile(oci.ImageLayoutFile, oci.ImageLayout{Version: oci.ImageLayoutVersion})
	if l.err != nil {
		return nil, l.err
	}
	return pack(l.files)
}

func programLayer(program string) (oci.Platform, []byte, error) {
	target, name, _ := strings.Cut(program, "=")
	arch, ok := strings.CutPrefix(target, "linux/")
	if !ok || name == "" {
		return oci.Platform{}, nil, fmt.Errorf("%q is not linux/ARCH=PROGRAM", program)
	}
	content, err := os.ReadFile(name)
	if err != nil {
		return oci.Platform{}, nil, err
	}
	binary, err := elf.NewFile(bytes.NewReader(content))
	if err != nil {
		return oci.Platform{}, nil, fmt.Errorf("%s is not a Linux program: %w", name, err)
	}
	if binary.Section(".interp") != nil {
		return oci.Platform{}, nil, fmt.Errorf("%s needs a C library, and the image has none: build it with CGO_ENABLED=0", name)
	}
	layer, err := pack([]file{{entrypoint, content, true}})
	return oci.Platform{OS: "linux", Architecture: arch}, layer, err
}

// addImage stores a layer and its config, and returns the manifest that joins them.
func (l *layout) addImage(platform oci.Platform, layer []byte) oci.Manifest {
	compressed, err := compress(layer)
	l.err = errors.Join(l.err, err)
	config := oci.Image{
		Platform: platform,
		Config: oci.ImageConfig{
			User:       user,
			Entrypoint: []string{"/" + entrypoint},
			Labels:     map[string]string{oci.AnnotationTitle: entrypoint, oci.AnnotationLicenses: "Apache-2.0"},
		},
		RootFS: oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{digest.FromBytes(layer)}},
	}
	return oci.Manifest{
		Versioned: schemaVersion,
		MediaType: oci.MediaTypeImageManifest,
		Config:    l.addBlob(oci.MediaTypeImageConfig, l.marshal(config)),
		Layers:    []oci.Descriptor{l.addBlob(oci.MediaTypeImageLayerGzip, compressed)},
	}
}

func index(manifests ...oci.Descriptor) oci.Index {
	return oci.Index{Versioned: schemaVersion, MediaType: oci.MediaTypeImageIndex, Manifests: manifests}
}

func blobPath(blob oci.Descriptor) string {
	return path.Join(oci.ImageBlobsDir, blob.Digest.Algorithm().String(), blob.Digest.Encoded())
}

func (l *layout) addBlob(mediaType string, content []byte) oci.Descriptor {
	blob := oci.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(content), Size: int64(len(content))}
	l.files = append(l.files, file{name: blobPath(blob), content: content})
	return blob
}

func (l *layout) addFile(name string, document any) {
	l.files = append(l.files, file{name: name, content: l.marshal(document)})
}

func (l *layout) marshal(document any) []byte {
	content, err := json.Marshal(document)
	l.err = errors.Join(l.err, err)
	return content
}
