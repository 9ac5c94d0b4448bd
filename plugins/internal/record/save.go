package record

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"muster.dev/muster/plugins/internal/core/engine"
	"muster.dev/muster/plugins/internal/core/moment"
)

// stored is the record as the API server has it. A damaged object counts as an empty one.
type stored struct {
	head    *head
	usage   map[int]*usagePage
	stories map[int]*storiesPage
	damaged []string
}

// read returns nil for an object that is missing or damaged.
func read[T any, P interface {
	*T
	content
}](ctx context.Context, s *stored, object *corev1.ConfigMap) P {
	if object == nil {
		return nil
	}
	into := P(new(T))
	if err := decode(object, into); err != nil {
		klog.FromContext(ctx).Error(err, "A part of the record is damaged, and is begun anew; scheduling goes on", "configMap", klog.KObj(object))
		s.damaged = append(s.damaged, object.Name)
		return nil
	}
	return into
}

// load reports whether the stored record is now merged in.
func (r *Record) load(ctx context.Context) bool {
	objects, err := r.store.list(ctx)
	s := &stored{usage: map[int]*usagePage{}, stories: map[int]*storiesPage{}}
	s.head = read[head](ctx, s, objects[HeadName])
	for page := range usagePages {
		if content := read[usagePage](ctx, s, objects[usageName(page)]); content != nil {
			s.usage[page] = content
		}
	}
	for page := range storyPages {
		if content := read[storiesPage](ctx, s, objects[storiesName(page)]); content != nil {
			s.stories[page] = content
		}
	}
	if missing := s.missing(objects); len(missing) > 0 {
		klog.FromContext(ctx).Error(nil, "Parts of the record were deleted, and are begun anew; scheduling goes on", "configMaps", missing)
		s.damaged = append(s.damaged, missing...)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.answers = true
	if r.fail(unreadable, err); err != nil {
		return false
	}
	r.merge(s)
	return true
}

// missing names the objects that were saved and are gone. With none left, the record is a new one.
func (s *stored) missing(objects map[string]*corev1.ConfigMap) []string {
	names := []string{HeadName}
	if s.head != nil {
		names = s.head.Parts
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return len(objects) == 0 || objects[name] != nil })
}

func (r *Record) merge(s *stored) {
	// counted is where the last leader's count ends. Pods that ran past it are counted from there.
	var counted time.Time
	for _, page := range s.usage {
		r.ledger.merge(page)
		if counted = moment.Latest(counted, page.Until); s.head == nil {
			r.head.Since = moment.Earliest(r.head.Since, page.Day)
		}
	}
	if h := s.head; h != nil {
		r.head = head{h.Since, moment.Latest(h.StoriesSince, r.head.StoriesSince), h.Damaged, moment.Latest(h.Full, r.head.Full), h.Shares, h.Requeued, h.Parts}
	}
	for _, use := range r.inherited.uses {
		r.ledger.use(use, moment.Latest(counted, r.head.Since))
	}
	r.shelf.merge(s.stories, r.inherited)
	r.inherited = nil
	r.noteDrops()
	for _, part := range r.parts() {
		if slices.Contains(s.damaged, part.name) {
			*part.dirty, r.head.Damaged, r.headDirty = true, r.now, true
		}
	}
}

// part is one object of the record. Its functions are for under the lock.
type part struct {
	name    string
	dirty   *bool
	content func() content
	// squeeze drops some of the content, and reports whether it could.
	squeeze func() bool
}

func (r *Record) headPart() part {
	return part{HeadName, &r.headDirty, func() content { return &r.head }, r.head.squeeze}
}

// parts has the head first, so that no crash leaves the others without it.
func (r *Record) parts() []part {
	parts := []part{r.headPart()}
	for page := range usagePages {
		parts = append(parts, part{
			usageName(page), &r.ledger.dirty[page],
			func() content { return r.ledger.page(page) }, r.ledger.days[page].squeeze,
		})
	}
	for page := range storyPages {
		parts = append(parts, part{
			storiesName(page), &r.shelf.dirty[page],
			func() content { return &storiesPage{r.shelf.pages[page]} }, func() bool { return r.shelf.squeeze(page) },
		})
	}
	return parts
}

// squeeze drops the earlier half of the places in line or, with none left, the users' shares. It keeps the queues'.
func (h *head) squeeze() bool {
	if len(h.Requeued) > 0 {
		h.Requeued = h.Requeued[:len(h.Requeued)/2]
		return true
	}
	before := len(h.Shares)
	h.Shares = slices.DeleteFunc(h.Shares, func(s share) bool { return s.User != "" })
	return len(h.Shares) < before
}

// save writes what has changed, and reports whether it has tried to write anything.
func (r *Record) save(ctx context.Context, legacy func() engine.Legacy) bool {
	changed, used := r.due()
	if !changed {
		return false
	}
	if used {
		r.setLegacy(legacy())
	}
	failed := r.write(ctx, r.parts()...)
	if r.listParts() && failed == nil {
		failed = r.write(ctx, r.headPart())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fail(unwritable, failed)
	if r.store.vanished {
		klog.FromContext(ctx).Error(nil, "A part of the record was deleted, so all of it is written again; nothing is lost")
		// Whoever deleted one object may have deleted those that would never be written again.
		for _, p := range r.parts() {
			*p.dirty = *p.dirty || r.store.has(p.name)
		}
		r.store.vanished = false
	}
	return true
}

// write leaves out the parts that have not changed, and returns the last failure.
func (r *Record) write(ctx context.Context, parts ...part) (failed error) {
	for _, p := range parts {
		object, err := r.pack(p)
		if object != nil {
			err = r.store.write(ctx, object)
		}
		if err == nil {
			continue
		}
		r.mu.Lock()
		*p.dirty = true
		r.mu.Unlock()
		if failed = fmt.Errorf("ConfigMap %s: %w", p.name, err); errors.Is(err, errNewer) {
			break
		}
	}
	return failed
}

// listParts has the head name the objects that now exist, and reports whether any is new to it.
func (r *Record) listParts() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := len(r.head.Parts)
	for _, p := range r.parts() {
		if p.name != HeadName && r.store.has(p.name) && !slices.Contains(r.head.Parts, p.name) {
			r.head.Parts, r.headDirty = append(r.head.Parts, p.name), true
		}
	}
	return len(r.head.Parts) > before
}

// due reports whether anything is to be saved, and whether the shares are. Shares that only decay need no write.
func (r *Record) due() (changed, used bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	changed = r.headDirty || slices.Contains(r.ledger.dirty[:], true) || slices.Contains(r.shelf.dirty[:], true)
	if !changed || r.inherited != nil || r.failures[newerFormat] != nil {
		return false, false
	}
	r.headDirty = r.headDirty || !r.store.has(HeadName)
	used, r.used = r.used, false
	return true, used
}

// pack returns nil for a part that has not changed.
func (r *Record) pack(p part) (*corev1.ConfigMap, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !*p.dirty {
		return nil, nil
	}
	for {
		object, err := encode(p.name, p.content())
		if errors.Is(err, errTooLarge) {
			if r.head.Full, r.headDirty = r.now, true; p.squeeze() {
				continue
			}
		}
		*p.dirty = false
		return object, err
	}
}
