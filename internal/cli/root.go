// Package cli is the vmferry command: its flags, its output and its exit status.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/text"
)

// The exit statuses.
const (
	exitDone = iota
	exitFailed
	exitUsage
)

// usageError is bad usage or unreadable input.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errReported is a failure that the output has already explained.
var errReported = errors.New("reported")

// app is what the commands share.
type app struct {
	in       io.Reader
	out, err io.Writer
	output   string
	cluster  clusterFlags
}

// Main runs the command and returns its exit status.
func Main(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) int {
	a := &app{in: in, out: out, err: errOut}
	parsed := false
	root := &cobra.Command{
		Use:   "vmferry",
		Short: "Import vSphere VMs into Cozystack",
		Long: `vmferry imports vSphere VMs into Cozystack, each by a durable Temporal workflow.

It finds Temporal as the temporal CLI does (TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE,
TEMPORAL_API_KEY, profiles). Only "worker", "doctor" and "source" use the kubeconfig, and
"assess" and "plan" when they read a source.

Exit status: 0 done, 1 failed or refused, 2 bad usage or unreadable input.`,
		Version: version(), SilenceUsage: true, SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.checkOutput(cmd); err != nil {
				return err
			}
			err := errors.Join(fromEnvironment(cmd.Flags()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
			parsed = err == nil
			return err
		},
	}
	root.AddCommand(a.sourceCommand(), a.workerCommand(), a.doctorCommand(), a.versionCommand(), a.assessCommand(), a.planCommand())
	root.AddCommand(a.importCommands()...)
	root.AddCommand(a.controlCommands()...)
	root.SetArgs(args)
	root.SetIn(in)
	root.SetOut(out)
	root.SetErr(errOut)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	if !errors.Is(err, errReported) {
		for i, line := range strings.Split(strings.TrimSpace(err.Error()), "\n") {
			if line = strings.TrimSpace(line); i == 0 || !parsed && line != "" {
				a.say("vmferry: %s", line)
			} else if line != "" {
				a.say("  %s", line)
			}
		}
	}
	coded, _ := errors.AsType[*api.Error](err)
	if _, usage := errors.AsType[usageError](err); usage || !parsed || coded != nil && coded.Code == api.CodeInvalidInput {
		a.say("See `%s --help`.", cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}

// say writes a line to standard error.
func (a *app) say(format string, args ...any) {
	_, _ = fmt.Fprintln(a.err, text.Terminal(fmt.Sprintf(format, args...)))
}

const envAnnotation = "environment"

// envFlag lets the variable VMFERRY_NAME stand in for the flag --name.
func envFlag(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flag, variable := flags.Lookup(name), "VMFERRY_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		flag.Usage += " [$" + variable + "]"
		flag.Annotations = map[string][]string{envAnnotation: {variable}}
	}
}

func fromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, variable := range flag.Annotations[envAnnotation] {
			if value := os.Getenv(variable); value != "" && !flag.Changed {
				if setErr := flag.Value.Set(value); setErr != nil {
					err = fmt.Errorf("%s: %w", variable, setErr)
				}
			}
		}
	})
	return err
}

// choices completes a flag from a fixed list.
func choices(cmd *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

func markRequired(cmd *cobra.Command, flags ...string) {
	for _, flag := range flags {
		cobra.CheckErr(cmd.MarkFlagRequired(flag))
	}
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if a.json() {
				return a.printJSON(struct {
					Version string `json:"version"`
				}{version()})
			}
			return a.print("vmferry " + version())
		},
	}
	a.outputFlag(cmd)
	return cmd
}
