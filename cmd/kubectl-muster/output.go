package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

// answer is what a command has to say at one moment.
type answer struct {
	// object is what -o json and -o yaml print.
	object any
	text   func(w io.Writer, wide bool, now time.Time)
	// notices go to standard error.
	notices []string
	// identity, if set, is the part of the object whose change is news to a watch.
	identity any
}

// format is the value of --output.
type format string

var formats = []string{"json", "yaml", "wide"}

func (f *format) addTo(command *cobra.Command) {
	command.Flags().VarP(f, "output", "o", "Output format: "+strings.Join(formats, ", "))
	completeFlag(command, "output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
}

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(value string) error {
	if !slices.Contains(formats, value) {
		return errors.New("use one of " + strings.Join(formats, ", "))
	}
	*f = format(value)
	return nil
}

func (f *format) isText() bool { return *f == "" || *f == "wide" }

func (f *format) print(command *cobra.Command, a answer) error {
	for _, notice := range a.notices {
		fmt.Fprintln(command.ErrOrStderr(), terminal.Escape(notice))
	}
	if f.isText() {
		var text strings.Builder
		a.text(&text, *f == "wide", time.Now())
		_, err := io.WriteString(command.OutOrStdout(), text.String())
		return err
	}
	document, err := json.MarshalIndent(a.object, "", "    ")
	if err != nil {
		return err
	}
	document = append(terminal.EscapeJSON(document), '\n')
	if *f == "yaml" {
		if document, err = yaml.JSONToYAML(document); err != nil {
			return err
		}
	}
	_, err = command.OutOrStdout().Write(document)
	return err
}

// fallbackNotice is empty while the visibility API answers.
func fallbackNotice(outage string) []string {
	if outage == "" {
		return nil
	}
	return []string{"Warning: " + outage + ". This is what the Queues and pods tell, with no positions, minimums or estimates."}
}
