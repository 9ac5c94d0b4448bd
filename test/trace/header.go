package trace

import (
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// format names the columns that a replay needs. Others are ignored.
type format struct {
	submitted, runtime, gpus string
	// tenant may be missing from the file.
	tenant string
	// dated means that submissions are dates, not seconds.
	dated bool
}

var (
	itp    = format{submitted: "submission_time", runtime: "duration", gpus: "num_gpu", tenant: "cluster"}
	philly = format{submitted: "timestamp", runtime: "duration", gpus: "num_gpus", tenant: "cluster", dated: true}
)

// header is the row that says how to read the rest.
type header struct {
	format
	line      int
	separator rune
	// columns holds the names as plain gives them.
	columns []string
}

// headerLines is how far down a header may be, below titles and comments.
const headerLines = 20

func findHeader(lines []string) (header, error) {
	for i, line := range lines[:min(len(lines), headerLines)] {
		for _, separator := range ",;\t|" {
			columns := columnsOf(line, separator)
			for _, f := range []format{itp, philly} {
				h := header{format: f, line: i + 1, separator: separator, columns: columns}
				if h.index(f.submitted) >= 0 && h.index(f.runtime) >= 0 && h.index(f.gpus) >= 0 {
					return h, h.checkUnique()
				}
			}
		}
	}
	return header{}, errors.New("no header: a trace has the columns submission_time, duration and num_gpu, " +
		"or timestamp, duration, num_gpus and cluster")
}

func columnsOf(line string, separator rune) []string {
	columns, err := newReader(line, separator).Read()
	if err != nil {
		return nil
	}
	for i := range columns {
		columns[i] = plain(columns[i])
	}
	// Spreadsheets add empty columns.
	for len(columns) > 0 && columns[len(columns)-1] == "" {
		columns = columns[:len(columns)-1]
	}
	return columns
}

func newReader(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	// With tabs, that would swallow empty fields.
	reader.TrimLeadingSpace = separator != '\t'
	return reader
}

// plain makes "Num GPUs" and "num_gpus" the same name.
func plain(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

func (h header) index(name string) int { return slices.Index(h.columns, plain(name)) }

func (h header) checkUnique() error {
	for _, name := range []string{h.submitted, h.runtime, h.gpus, h.tenant} {
		if i := h.index(name); i >= 0 && slices.Contains(h.columns[i+1:], plain(name)) {
			return fmt.Errorf("line %d: two columns are named %s", h.line, name)
		}
	}
	return nil
}
