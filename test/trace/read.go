package trace

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadFile reads the trace in a file.
func ReadFile(path string) (Trace, error) {
	f, err := os.Open(path)
	if err != nil {
		return Trace{}, err
	}
	defer f.Close()
	t, err := Read(f)
	if err != nil {
		return Trace{}, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// Read reads a trace in the format of ITP or of Philly. It starts with its first submission.
// Rows may come in any order, and equal rows are separate jobs.
func Read(r io.Reader) (Trace, error) {
	content, err := io.ReadAll(transform.NewReader(r, unicode.BOMOverride(encoding.Nop.NewDecoder())))
	if err != nil {
		return Trace{}, err
	}
	lines := strings.Split(strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(string(content)), "\n")
	h, err := findHeader(lines)
	if err != nil {
		return Trace{}, err
	}
	// The reader skips empty lines but counts them, so its line numbers are the file's.
	clear(lines[:h.line])
	jobs, err := h.readJobs(newReader(strings.Join(lines, "\n"), h.separator))
	if err != nil {
		return Trace{}, err
	}
	if len(jobs) == 0 {
		return Trace{}, fmt.Errorf("no jobs below the header on line %d", h.line)
	}

	slices.SortStableFunc(jobs, func(a, b Job) int { return cmp.Compare(a.Submitted, b.Submitted) })
	t, first := Trace{Jobs: jobs}, jobs[0].Submitted
	for i := range jobs {
		jobs[i].Submitted -= first
	}
	if h.dated {
		t.Start = epoch.Add(first)
	}
	return t, nil
}

func (h header) readJobs(reader *csv.Reader) ([]Job, error) {
	var jobs []Job
	for {
		row, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return jobs, nil
		}
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf("line %d: %w", syntax.StartLine, syntax.Err)
		} else if err != nil {
			return nil, err
		}
		if empty(row) {
			continue
		}
		job, err := h.job(row)
		job.Line, _ = reader.FieldPos(0)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", job.Line, err)
		}
		jobs = append(jobs, job)
	}
}

func empty(fields []string) bool { return strings.TrimSpace(strings.Join(fields, "")) == "" }

// job counts the submission from the epoch.
func (h header) job(row []string) (job Job, err error) {
	if len(row) < len(h.columns) || !empty(row[len(h.columns):]) {
		return Job{}, fmt.Errorf("%d fields, but the header has %d", len(row), len(h.columns))
	}
	// A spreadsheet's sums would pass for one huge job.
	if slices.Contains([]string{"total", "totals", "grandtotal", "sum"}, plain(row[0])) && h.index(h.tenant) != 0 {
		return Job{}, fmt.Errorf("%q starts a row of totals: remove it", row[0])
	}
	if job.Submitted, err = field(h, row, h.submitted, h.submission); err != nil {
		return Job{}, err
	}
	if job.Runtime, err = field(h, row, h.runtime, h.seconds); err != nil {
		return Job{}, err
	}
	if job.GPUs, err = field(h, row, h.gpus, h.count); err != nil {
		return Job{}, err
	}
	if i := h.index(h.tenant); i >= 0 {
		job.Tenant = strings.TrimSpace(row[i])
	}
	return job, nil
}

func field[T int | time.Duration](h header, row []string, column string, parse func(string) (T, error)) (T, error) {
	text := strings.TrimSpace(row[h.index(column)])
	value, err := parse(text)
	if err != nil {
		return 0, fmt.Errorf("%s %.40q %w", column, text, err)
	}
	return value, nil
}
