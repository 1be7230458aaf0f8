package surface_test

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/vmferry/vmferry/"
	root   = "../.."
)

// listed is a package as `go list` describes it.
type listed struct {
	ImportPath, Name, Dir, Export string
	GoFiles                       []string
}

// checked is a package with its types.
type checked struct {
	*types.Package
	*types.Info
	files []*ast.File
}

// codebase is the module's packages, by their folders.
type codebase struct {
	listed   map[string]listed
	checked  map[string]checked
	fileSet  *token.FileSet
	importer types.Importer
}

func load(t *testing.T) *codebase {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-deps", "-json=ImportPath,Name,Dir,Export,GoFiles", module+"...")
	list.Stderr = os.Stderr
	out, err := list.Output()
	require.NoError(t, err)
	c := &codebase{listed: map[string]listed{}, checked: map[string]checked{}, fileSet: token.NewFileSet()}
	compiled := map[string]string{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		require.NoError(t, decoder.Decode(&p))
		compiled[p.ImportPath] = p.Export
		if folder, ours := strings.CutPrefix(p.ImportPath, module); ours {
			c.listed[folder] = p
		}
	}
	c.importer = importer.ForCompiler(c.fileSet, "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	return c
}

// check reads a package from its source, which also tells `go test` when its cached result is stale.
func (c *codebase) check(t *testing.T, folder string) checked {
	t.Helper()
	if p, done := c.checked[folder]; done {
		return p
	}
	p := checked{Info: &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}}
	for _, name := range c.listed[folder].GoFiles {
		file, err := parser.ParseFile(c.fileSet, filepath.Join(c.listed[folder].Dir, name), nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		p.files = append(p.files, file)
	}
	require.NotEmpty(t, p.files, folder)
	var err error
	p.Package, err = (&types.Config{Importer: c.importer}).Check(module+folder, c.fileSet, p.files, p.Info)
	require.NoError(t, err)
	c.checked[folder] = p
	return p
}

// exported returns a package's exported constants, variables, functions and types.
func (p checked) exported() (objects []types.Object) {
	for _, name := range p.Scope().Names() {
		if token.IsExported(name) {
			objects = append(objects, p.Scope().Lookup(name))
		}
	}
	return objects
}

// eachCall visits the calls that are written as x.Name(…).
func (p checked) eachCall(visit func(name string, args []ast.Expr)) {
	for _, file := range p.files {
		for node := range ast.Preorder(file) {
			if call, ok := node.(*ast.CallExpr); ok {
				if selector, ok := call.Fun.(*ast.SelectorExpr); ok {
					visit(selector.Sel.Name, call.Args)
				}
			}
		}
	}
}
