package record

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// This file is the stored format, which docs/record-format.md describes and every later release has to open.
// So it shares no type with the core or the API. A field may be added within a version if an older release may drop it.

// HeadName is the ConfigMap that has what concerns the whole record. The others' names begin with it.
const HeadName = "muster-record"

const (
	version = 1

	partLabel  = "muster.dev/record"
	versionKey = "version"
	contentKey = "record.json.gz"

	// The chart's Role names each of these objects.
	storyPages, usagePages = 24, 91

	// maxStored leaves room for metadata in a ConfigMap's 1 MiB.
	maxStored = 900 << 10
	// A value of two bytes may take 200 to decode, so the size alone does not bound the memory. Commas count values.
	maxUnpacked, maxCommas = 8 << 20, 1 << 18
)

// oversized holds for writing as for reading, so that nothing is written that would be read as damaged.
func oversized(text []byte) bool {
	return len(text) > maxUnpacked || bytes.Count(text, []byte(",")) > maxCommas
}

func storiesName(page int) string { return fmt.Sprintf("%s-stories-%d", HeadName, page) }
func usageName(page int) string   { return fmt.Sprintf("%s-usage-%d", HeadName, page) }

type head struct {
	// Since is when the record was begun, and StoriesSince the last entry of any story that was dropped.
	Since        time.Time `json:"since"`
	StoriesSince time.Time `json:"storiesSince,omitzero"`
	// Damaged and Full are when something was last lost for that cause.
	Damaged  time.Time `json:"damaged,omitzero"`
	Full     time.Time `json:"full,omitzero"`
	Shares   []share   `json:"shares,omitempty"`
	Requeued []requeue `json:"requeued,omitempty"`
	// Parts names the other objects that have been saved, so that a deleted one is missed.
	Parts []string `json:"parts,omitempty"`
}

type share struct {
	Queue   string                          `json:"queue"`
	Own     bool                            `json:"own,omitempty"`
	User    string                          `json:"user,omitempty"`
	At      time.Time                       `json:"at"`
	Average map[corev1.ResourceName]float64 `json:"average"`
}

type requeue struct {
	gangID
	At time.Time `json:"at"`
}

// usagePage is one day in UTC. Until is in the same object as the sums, so no crash can part them.
type usagePage struct {
	Day   time.Time `json:"day,omitzero"`
	Until time.Time `json:"until,omitzero"`
	Rows  []row     `json:"rows,omitempty"`
}

type row struct {
	account
	sums
}

type account struct {
	Namespace string `json:"namespace"`
	Queue     string `json:"queue"`
	User      string `json:"user"`
	Pool      string `json:"pool,omitempty"`
}

type sums struct {
	AcceleratorSeconds float64                         `json:"acceleratorSeconds,omitempty"`
	ResourceSeconds    map[corev1.ResourceName]float64 `json:"resourceSeconds,omitempty"`
	Starts             int64                           `json:"starts,omitempty"`
	WaitSeconds        float64                         `json:"waitSeconds,omitempty"`
	LongestWaitSeconds float64                         `json:"longestWaitSeconds,omitempty"`
	Evictions          int64                           `json:"evictions,omitempty"`
	EvictedPods        int64                           `json:"evictedPods,omitempty"`
}

type storiesPage struct {
	Stories []*story `json:"stories,omitempty"`
}

type story struct {
	gangID
	Owner        string    `json:"owner,omitempty"`
	Queue        string    `json:"queue"`
	User         string    `json:"user"`
	Created      time.Time `json:"created"`
	Accelerators int64     `json:"accelerators,omitempty"`
	// RunSeconds is how long its last pod ran, if that was to run to completion and was no victim.
	RunSeconds float64 `json:"runSeconds,omitempty"`
	// Succeeded counts the pods that have, since it last ended.
	Succeeded int32 `json:"succeeded,omitempty"`
	Omitted   int32 `json:"omitted,omitempty"`
	// Entries is never empty.
	Entries []*entry `json:"entries"`

	page int
}

type gangID struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	UID       string `json:"uid,omitempty"`
}

type entryType string

const (
	waiting       entryType = "Waiting"
	expedited     entryType = "Expedited"
	started       entryType = "Started"
	lost          entryType = "Lost"
	restored      entryType = "Restored"
	repairTimeout entryType = "RepairTimeout"
	evicted       entryType = "Evicted"
	ended         entryType = "Ended"
)

type entry struct {
	At      time.Time  `json:"at"`
	Type    entryType  `json:"type"`
	Reason  string     `json:"reason,omitempty"`
	Message string     `json:"message"`
	Pods    int32      `json:"pods,omitempty"`
	Whole   bool       `json:"whole,omitempty"`
	By      *preemptor `json:"by,omitempty"`

	// found marks a start that was not seen, but follows from a minimum that is bound.
	found bool
	// names has the lost pods with their nodes, while a success may still take one back.
	names []string
}

type preemptor struct {
	Namespace string `json:"namespace"`
	Gang      string `json:"gang"`
	User      string `json:"user"`
	Queue     string `json:"queue"`
}

// content is what one ConfigMap holds.
type content interface {
	// part is the value of its label.
	part() string
	// check takes the name of the object that it was read from.
	check(name string) error
}

func (*head) part() string        { return "head" }
func (*usagePage) part() string   { return "usage" }
func (*storiesPage) part() string { return "stories" }

func (h *head) check(string) error {
	if h.Since.IsZero() {
		return errors.New("since is missing")
	}
	return nil
}

func (p *usagePage) check(name string) error {
	switch {
	case len(p.Rows) == 0:
	case len(p.Rows) > maxRows:
		return fmt.Errorf("it has %d rows, but may have %d", len(p.Rows), maxRows)
	case p.Day.Unix() <= 0 || !p.Day.Equal(dayOf(p.Day)):
		return fmt.Errorf("day is %s, which is no midnight in UTC", p.Day.Format(time.RFC3339))
	case usageName(pageOf(p.Day)) != name:
		return fmt.Errorf("day is %s, which belongs in %s", p.Day.Format(time.RFC3339), usageName(pageOf(p.Day)))
	}
	return nil
}

func (p *storiesPage) check(string) error {
	if len(p.Stories) > storiesPerPage {
		return fmt.Errorf("it has %d stories, but may have %d", len(p.Stories), storiesPerPage)
	}
	for i, s := range p.Stories {
		if s == nil || s.Namespace == "" || len(s.Entries) == 0 || slices.Contains(s.Entries, nil) {
			return fmt.Errorf("stories[%d] lacks its namespace or its entries", i)
		}
		if len(s.Entries) > maxEntries {
			return fmt.Errorf("stories[%d] has %d entries, but may have %d", i, len(s.Entries), maxEntries)
		}
	}
	return nil
}

var (
	errNewer    = errors.New("a newer release has written it")
	errTooLarge = errors.New("it is too large")
)

func encode(name string, c content) (*corev1.ConfigMap, error) {
	text, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	if oversized(text) {
		return nil, errTooLarge
	}
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // The level is valid.
	_, err = packer.Write(text)
	if err := errors.Join(err, packer.Close()); err != nil {
		return nil, err
	}
	if packed.Len() > maxStored {
		return nil, errTooLarge
	}
	object := &corev1.ConfigMap{
		Data: map[string]string{versionKey: strconv.Itoa(version)}, BinaryData: map[string][]byte{contentKey: packed.Bytes()},
	}
	object.Name, object.Labels = name, map[string]string{partLabel: c.part()}
	return object, nil
}

func newer(object *corev1.ConfigMap) bool {
	stored, err := strconv.Atoi(object.Data[versionKey])
	return err == nil && stored > version
}

func decode(object *corev1.ConfigMap, into content) error {
	if stored := object.Data[versionKey]; stored != strconv.Itoa(version) {
		return fmt.Errorf("data.%s is %q, but this release reads %d", versionKey, stored, version)
	}
	var text []byte
	unpacker, err := gzip.NewReader(bytes.NewReader(object.BinaryData[contentKey]))
	if err == nil {
		// Only reading to the end verifies the checksum.
		text, err = io.ReadAll(io.LimitReader(unpacker, maxUnpacked+1))
	}
	if err == nil && oversized(text) {
		err = errTooLarge
	}
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		return fmt.Errorf("binaryData[%s]: %w", contentKey, err)
	}
	return into.check(object.Name)
}
