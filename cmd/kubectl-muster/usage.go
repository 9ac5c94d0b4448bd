package main

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	visibilityv1alpha1 "muster.dev/muster/apis/visibility/v1alpha1"
	"muster.dev/muster/cmd/kubectl-muster/internal/cluster"
	"muster.dev/muster/cmd/kubectl-muster/internal/terminal"
)

var (
	usageKeys    = []string{string(visibilityv1alpha1.ByQueue), string(visibilityv1alpha1.ByUser), string(visibilityv1alpha1.ByPool)}
	usageFormats = append([]string{"csv"}, formats...)
)

type usageFlags struct {
	by, since, until, output string
	allNamespaces            bool
}

func usageCommand(kube kubeFlags) *cobra.Command {
	var flags usageFlags
	command := &cobra.Command{
		Use:   "usage",
		Short: "Show GPU-hours, waits and evictions by queue, user or pool",
		Long: `Show GPU-hours, waits and evictions by queue, user or pool. Usage is kept by the day in UTC, for 90 days.

It covers all namespaces if you may read them, and otherwise or with --namespace one. Users and pools then
have that namespace's usage, and each queue that it has used has its whole total.`,
		Example: `  kubectl muster usage --since 7d --by user
  kubectl muster usage --since 2026-11-01 --until 2026-12-01 -o csv > november.csv`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			query, err := flags.query(time.Now())
			if err != nil {
				return err
			}
			client, namespace, err := kube.connect()
			if err != nil {
				return err
			}
			scopes := []string{"", namespace}
			if flags.allNamespaces {
				scopes = scopes[:1]
			} else if command.Flags().Changed("namespace") {
				scopes = scopes[1:]
			}
			list, scope, err := client.Usage(command.Context(), query, scopes...)
			if err != nil {
				return err
			}
			return printUsage(command, flags.output, usageReport{list, query.By, scope})
		},
	}
	command.Flags().StringVar(&flags.by, "by", usageKeys[0], "What to add up by: "+strings.Join(usageKeys, ", "))
	command.Flags().StringVar(&flags.since, "since", "30d", "The first day: a date, or a time ago such as 7d or 12h")
	command.Flags().StringVar(&flags.until, "until", "", "The day after the last, in the same forms; else up to now")
	command.Flags().StringVarP(&flags.output, "output", "o", "", "Output format: "+strings.Join(usageFormats, ", "))
	command.Flags().BoolVarP(&flags.allNamespaces, "all-namespaces", "A", false, "Fail if you may not read every namespace")
	completeFlag(command, "by", cobra.FixedCompletions(usageKeys, cobra.ShellCompDirectiveNoFileComp))
	completeFlag(command, "output", cobra.FixedCompletions(usageFormats, cobra.ShellCompDirectiveNoFileComp))
	return command
}

func tidy(word string) string { return strings.ToLower(strings.TrimSpace(word)) }

// query checks all the flags.
func (f *usageFlags) query(now time.Time) (query cluster.UsageQuery, err error) {
	if f.output = tidy(f.output); f.output != "" && !slices.Contains(usageFormats, f.output) {
		return query, fmt.Errorf("--output must be one of %s, but is %q", strings.Join(usageFormats, ", "), f.output)
	}
	by := strings.TrimSuffix(tidy(f.by), "s")
	if query.By = visibilityv1alpha1.UsageKey(by); !slices.Contains(usageKeys, by) {
		return query, fmt.Errorf("--by must be one of %s, but is %q", strings.Join(usageKeys, ", "), f.by)
	}
	if query.Since, err = dayNamed("--since", f.since, now); err != nil {
		return query, err
	}
	if query.Since > now.UTC().Format(time.DateOnly) {
		return query, fmt.Errorf("--since is %s, which has not begun in UTC", query.Since)
	}
	if f.until == "" {
		return query, nil
	}
	if query.Until, err = dayNamed("--until", f.until, now); err == nil && query.Until <= query.Since {
		err = fmt.Errorf("--until is %s, but must be a later day than --since, which is %s", query.Until, query.Since)
	}
	return query, err
}

var daysOrWeeks = regexp.MustCompile(`^(\d{1,4})([dw])$`)

func dayNamed(flag, text string, now time.Time) (string, error) {
	word := strings.ReplaceAll(tidy(text), " ", "")
	if _, err := time.Parse(time.DateOnly, word); err == nil {
		return word, nil
	}
	ago, err := time.ParseDuration(word)
	if match := daysOrWeeks.FindStringSubmatch(word); match != nil {
		ago, err = time.ParseDuration(match[1] + "h")
		if ago *= 24; match[2] == "w" {
			ago *= 7
		}
	}
	if err != nil || ago < 0 {
		return "", fmt.Errorf("%s must be a date such as 2026-11-01, or a time ago such as 30d, 2w or 12h, but is %q", flag, text)
	}
	return now.Add(-ago).UTC().Format(time.DateOnly), nil
}

type usageReport struct {
	*visibilityv1alpha1.UsageTotalList
	by visibilityv1alpha1.UsageKey
	// namespace is empty for all of them.
	namespace string
}

func printUsage(command *cobra.Command, output string, report usageReport) error {
	report.SetGroupVersionKind(visibilityv1alpha1.SchemeGroupVersion.WithKind("UsageTotalList"))
	slices.SortStableFunc(report.Items, func(a, b visibilityv1alpha1.UsageTotal) int {
		return cmp.Compare(b.AcceleratorSeconds, a.AcceleratorSeconds)
	})
	a := answer{object: report.UsageTotalList, text: report.table, notices: warnings(report.Coverage)}
	if output != "csv" {
		return new(format(output)).print(command, a)
	}
	var sheet strings.Builder
	err := csv.NewWriter(&sheet).WriteAll(report.sheet())
	a.notices = append(a.notices, report.span())
	a.text = func(w io.Writer, _ bool, _ time.Time) { fmt.Fprint(w, sheet.String()) }
	return errors.Join(err, new(format).print(command, a))
}

func (r usageReport) span() string {
	where := "in all namespaces"
	if r.namespace != "" && r.by == visibilityv1alpha1.ByQueue {
		where = "the whole totals of the queues that namespace " + r.namespace + " has used"
	} else if r.namespace != "" {
		where = "in namespace " + r.namespace
	}
	return fmt.Sprintf("Usage from %s to %s, %s.", stamp(r.Coverage.Since.Time), stamp(r.Coverage.Until.Time), where)
}

func hours(total *visibilityv1alpha1.UsageTotal) (gpu, cpu, gibibyte float64) {
	hour := time.Hour.Seconds()
	return total.AcceleratorSeconds / hour, total.ResourceSeconds[corev1.ResourceCPU] / hour, total.ResourceSeconds[corev1.ResourceMemory] / hour / (1 << 30)
}

func meanWait(total *visibilityv1alpha1.UsageTotal) float64 {
	return total.WaitSeconds / float64(max(1, total.Starts))
}

// figure has at least three digits that count, down to a second of one GPU.
func figure(hours float64) string {
	decimals := 1
	for scaled := hours; scaled > 0 && scaled < 10 && decimals < 6; scaled *= 10 {
		decimals++
	}
	return strconv.FormatFloat(hours, 'f', decimals, 64)
}

func (r usageReport) table(w io.Writer, wide bool, _ time.Time) {
	fmt.Fprintln(w, terminal.Escape(r.span()))
	if len(r.Items) == 0 {
		fmt.Fprintln(w, "Nothing has run.")
		return
	}
	rows := [][]string{{strings.ToUpper(string(r.by)), "GPU-HOURS", "CPU-HOURS", "STARTS", "MEAN-WAIT", "LONGEST-WAIT", "EVICTIONS", "EVICTED-PODS", "GIB-HOURS"}}
	for _, total := range r.Items {
		wait := func(seconds float64) string {
			if total.Starts == 0 {
				return "-"
			}
			return duration.HumanDuration(time.Duration(seconds * float64(time.Second)))
		}
		gpu, cpu, memory := hours(&total)
		rows = append(rows, []string{
			total.Name, figure(gpu), figure(cpu), fmt.Sprint(total.Starts), wait(meanWait(&total)), wait(total.LongestWaitSeconds),
			fmt.Sprint(total.Evictions), fmt.Sprint(total.EvictedPods), figure(memory),
		})
	}
	for i := 0; !wide && i < len(rows); i++ {
		rows[i] = rows[i][:len(rows[i])-2]
	}
	terminal.Table(w, rows)
}

func (r usageReport) sheet() [][]string {
	rows := [][]string{{
		string(r.by), "gpu_hours", "cpu_hours", "memory_gib_hours", "starts", "mean_wait_seconds", "longest_wait_seconds",
		"evictions", "evicted_pods", "since", "until",
	}}
	for _, total := range r.Items {
		gpu, cpu, memory := hours(&total)
		rows = append(rows, []string{
			inert(total.Name), fmt.Sprintf("%.6f", gpu), fmt.Sprintf("%.6f", cpu), fmt.Sprintf("%.6f", memory), fmt.Sprint(total.Starts),
			fmt.Sprintf("%.1f", meanWait(&total)), fmt.Sprintf("%.1f", total.LongestWaitSeconds), fmt.Sprint(total.Evictions), fmt.Sprint(total.EvictedPods),
			stamp(r.Coverage.Since.Time), stamp(r.Coverage.Until.Time),
		})
	}
	return rows
}

// formula is where a spreadsheet would begin one. In many countries it takes a semicolon for the end of a cell.
var formula = regexp.MustCompile(`(^|;)([\pZ"]*[-=+@＝＋－＠])`)

// inert makes a name that a tenant has chosen mere text.
func inert(name string) string { return formula.ReplaceAllString(terminal.Escape(name), "$1'$2") }
