package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/k8sclient"
)

func TestAnImportGetsAClassThatReplicatesUnlessItAsksForAnother(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags     []string
		nodeLocal bool
	}{
		"Forklift, by default": {flags: []string{"--storage-class", ""}},
		"direct, by default":   {flags: []string{"--storage-class", "", "--engine", api.EngineDirect}},
		"warm, on local":       {flags: []string{"--storage-class", "local", "--warm"}, nodeLocal: true},
		"direct, on local":     {flags: []string{"--storage-class", "local", "--engine", api.EngineDirect}, nodeLocal: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSubject(t, estate.VM{})
			status := s.ok(s.auto(c.flags...)...)
			s.assertImported()
			claim := must(k8sclient.Claims.In(s.kube, s.tenant).Get(t.Context(), "vm-disk-"+status.Target.Disks[0]))(t).Spec
			if c.nodeLocal {
				assert.Equal(t, "local", *claim.StorageClassName)
				assert.Equal(t, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, claim.AccessModes)
				assert.Contains(t, fmt.Sprint(status.Warnings), "cannot live-migrate")
			} else {
				assert.Equal(t, "replicated", *claim.StorageClassName)
				assert.NotContains(t, fmt.Sprint(status.Warnings), "live-migrate")
			}
		})
	}
}
