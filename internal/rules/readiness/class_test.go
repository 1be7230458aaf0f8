package readiness_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/rules/readiness"
)

func TestPickClass(t *testing.T) {
	type classes = []readiness.Class
	var (
		local      = readiness.Class{Name: "local", Default: true, BindsLate: true, SingleNode: true, Copies: 1}
		replicated = readiness.Class{Name: "replicated", Copies: 3}
		mirrored   = readiness.Class{Name: "mirrored", Copies: 2}
		localPath  = readiness.Class{Name: "local-path", Default: true, BindsLate: true}
		ceph       = readiness.Class{Name: "ceph"}
		nfs        = readiness.Class{Name: "nfs"}
	)
	asDefault := func(c readiness.Class) readiness.Class { c.Default = true; return c }
	for name, c := range map[string]struct {
		classes       classes
		asked         string
		bindsAtOnce   bool
		want, refusal string
	}{
		"Cozystack's default is passed over":   {classes: classes{local, mirrored, replicated}, bindsAtOnce: true, want: "replicated"},
		"so is a default with one copy":        {classes: classes{{Name: "thin", Default: true, Copies: 1}, mirrored}, want: "mirrored"},
		"a default that replicates":            {classes: classes{replicated, asDefault(mirrored)}, want: "mirrored"},
		"another driver's default":             {classes: classes{replicated, asDefault(ceph)}, want: "ceph"},
		"the newest of two defaults":           {classes: classes{asDefault(nfs), asDefault(ceph)}, want: "nfs"},
		"a name that promises too much":        {classes: classes{local, {Name: "replicated", Copies: 1}, mirrored}, want: "mirrored"},
		"nothing replicates":                   {classes: classes{nfs, local}, bindsAtOnce: true, want: "local"},
		"the only class that would not hang":   {classes: classes{localPath, ceph}, want: "ceph"},
		"no guess between unknown classes":     {classes: classes{localPath, nfs, ceph}, refusal: `"local-path" binds WaitForFirstConsumer.*: ceph, nfs\.`},
		"no default":                           {classes: classes{nfs, ceph}, refusal: "no default storage class.*: ceph, nfs"},
		"no class":                             {refusal: "no default storage class.*add one"},
		"node-local, asked for":                {classes: classes{local, replicated}, asked: "local", bindsAtOnce: true, want: "local"},
		"node-local, for Forklift's cold copy": {classes: classes{local, replicated}, asked: "local", refusal: "would hang.*: replicated"},
		"misspelt":                             {classes: classes{replicated}, asked: "replica", refusal: `no storage class "replica".*: replicated`},
	} {
		picked, err := readiness.PickClass(c.classes, c.asked, c.bindsAtOnce)
		assert.Equal(t, c.want, picked.Name, name)
		if c.refusal == "" {
			require.NoError(t, err, name)
		} else {
			assert.Regexp(t, "StorageClassUnusable.*"+c.refusal, err, name)
		}
	}
	assert.Regexp(t, "cannot live-migrate", local.Warnings())
	assert.Empty(t, replicated.Warnings())
}
