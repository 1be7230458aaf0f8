package surface_test

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/constant"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities/all"
	"github.com/vmferry/vmferry/internal/cli"
	"github.com/vmferry/vmferry/internal/engine/engines"
	"github.com/vmferry/vmferry/internal/ops/metrics"
	"github.com/vmferry/vmferry/internal/rules/timing"
	"github.com/vmferry/vmferry/workflows"
)

// wireNames lists error codes, and the signals, updates and queries that workflows take.
func (c *codebase) wireNames(t *testing.T) (lines []string) {
	t.Helper()
	for _, folder := range []string{"api", "internal/rules/readiness"} {
		for _, object := range c.check(t, folder).exported() {
			if code, ok := object.(*types.Const); ok && qualify(code.Type()) == "api.Code" {
				lines = append(lines, "code "+constant.StringVal(code.Val()))
			}
		}
	}
	for folder := range c.listed {
		if strings.HasPrefix(folder, "workflows") || strings.HasPrefix(folder, "internal/engine/") {
			lines = append(lines, c.check(t, folder).handlerNames()...)
		}
	}
	return lines
}

// handlerNames lists the signals, updates and queries that a package takes.
func (p checked) handlerNames() (lines []string) {
	note := func(kind string, name ast.Expr) {
		if known := p.Types[name].Value; known != nil {
			lines = append(lines, kind+" "+constant.StringVal(known))
		}
	}
	p.eachCall(func(name string, args []ast.Expr) {
		for prefix, kind := range map[string]string{"GetSignalChannel": "signal", "SetUpdateHandler": "update", "SetQueryHandler": "query"} {
			if strings.HasPrefix(name, prefix) {
				note(kind, args[1])
			}
		}
	})
	// An inbox takes each decision of its table both ways.
	for expression, known := range p.Types {
		if row, ok := expression.(*ast.CompositeLit); ok && qualify(known.Type) == "workflows/inbox.Decision" && len(row.Elts) > 0 {
			name := row.Elts[0].(*ast.KeyValueExpr).Value
			note("signal", name)
			note("update", name)
		}
	}
	return lines
}

type registry []string

func (r *registry) RegisterWorkflowWithOptions(_ any, options workflow.RegisterOptions) {
	*r = append(*r, "workflow "+options.Name)
}

// temporalTypes lists what a worker registers.
func temporalTypes() []string {
	var lines registry
	workflows.Register(&lines, timing.Default(), false, nil)
	for _, step := range all.Activities(nil, engines.All) {
		lines = append(lines, "activity "+step.Name)
	}
	return lines
}

func commands() []string { return command(cli.Commands()) }

func command(cmd *cobra.Command) []string {
	lines := []string{"command " + cmd.CommandPath()}
	note := func(flag *pflag.Flag) {
		prefix := "flag " + cmd.CommandPath() + " --" + flag.Name
		lines = append(lines, prefix+" "+flag.Value.Type())
		if flag.Shorthand != "" {
			lines = append(lines, prefix+" or -"+flag.Shorthand)
		}
		for _, variable := range flag.Annotations["environment"] {
			lines = append(lines, prefix+" or $"+variable)
		}
		for _, format := range flag.Annotations["formats"] {
			lines = append(lines, prefix+"="+format)
		}
	}
	cmd.LocalFlags().VisitAll(note)
	cmd.InheritedFlags().VisitAll(note)
	for _, child := range cmd.Commands() {
		lines = append(lines, command(child)...)
	}
	return lines
}

// schema is the part of a JSON Schema that names things.
type schema struct {
	Type        string
	Ref         string `json:"$ref"`
	Enum        []string
	Properties  map[string]schema
	Definitions map[string]schema
}

// chartValues reads the chart's schema, which refuses any value that it does not name.
func chartValues(t *testing.T) []string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(root, "deploy/chart/values.schema.json"))
	require.NoError(t, err)
	var chart schema
	require.NoError(t, json.Unmarshal(content, &chart))
	return chart.values("chart ", chart.Definitions)
}

func (s schema) values(path string, definitions map[string]schema) (lines []string) {
	if s.Ref != "" {
		s = definitions[strings.TrimPrefix(s.Ref, "#/definitions/")]
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		lines = append(lines, s.Properties[name].values(path+"."+name, definitions)...)
	}
	for _, choice := range s.Enum {
		lines = append(lines, path+"="+choice)
	}
	if lines == nil {
		return []string{path + " " + s.Type}
	}
	return lines
}

// A Desc shows its name and labels only as text.
var description = regexp.MustCompile(`fqName: "(\w+)".*variableLabels: (\{.*\})\}$`)

func metricNames(t *testing.T) (lines []string) {
	t.Helper()
	_, collectors := metrics.NewWork(nil)
	described := make(chan *prometheus.Desc)
	go func() {
		defer close(described)
		for _, collector := range append(collectors, &metrics.State{}) {
			collector.Describe(described)
		}
	}()
	for d := range described {
		parts := description.FindStringSubmatch(d.String())
		require.NotNil(t, parts, d.String())
		lines = append(lines, fmt.Sprintf("metric %s%s", parts[1], parts[2]))
	}
	return lines
}
