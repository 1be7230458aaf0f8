package cozystack_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/testkit/memkube"
	"github.com/vmferry/vmferry/k8sclient"
)

const (
	volume       = "persistentvolumes//pv-1"
	stagedClaim  = "persistentvolumeclaims/staging/staged"
	stagedSource = "datavolumes/staging/staged"
	tenantClaim  = "persistentvolumeclaims/tenant-a/vm-disk-db-0"
	tenantSource = "datavolumes/tenant-a/vm-disk-db-0"
	vmDisk       = "helmreleases/tenant-a/vm-disk-db-0"
)

// handoff is one staged disk, and the controllers that act on it.
type handoff struct {
	*memkube.Cluster
	t      *testing.T
	target cozystack.Target
	volume cozystack.Volume
}

func newHandoff(t *testing.T, reclaimPolicy string) *handoff {
	t.Helper()
	h := &handoff{Cluster: memkube.New(t), t: t}
	h.target = cozystack.Target{Kube: h.Kube, Owner: "ours", Target: api.Target{Namespace: "tenant-a", Name: "db", StorageClass: "replicated", Disks: []string{"db-0"}}}
	h.Apply(stagedSource, `{}`)
	h.Apply(stagedClaim, `{metadata: {labels: {plan: p}, ownerReferences: [{kind: DataVolume, name: staged, uid: %s}]},
  spec: {volumeName: pv-1, resources: {requests: {storage: 8Gi}}}, status: {phase: Bound}}`, h.UID(stagedSource))
	h.Apply(volume, `{spec: {persistentVolumeReclaimPolicy: %s, storageClassName: replicated, volumeMode: Block, accessModes: [ReadWriteMany],
  claimRef: {namespace: staging, name: staged, uid: %s}}, status: {phase: Bound}}`, reclaimPolicy, h.UID(stagedClaim))
	claim, err := k8sclient.Claims.In(h.Kube, "staging").Get(t.Context(), "staged")
	require.NoError(t, err)
	h.volume, err = h.target.Inspect(t.Context(), "db-0", claim)
	require.NoError(t, err)
	return h
}

func (h *handoff) policy() string { return h.Field(volume, "spec", "persistentVolumeReclaimPolicy") }

// controllers does at once all that Kubernetes, CDI and Cozystack would do sooner or later.
func (h *handoff) controllers() {
	holder := h.Field(volume, "spec", "claimRef", "uid")
	switch {
	case holder == "":
	case holder == h.UID(tenantClaim):
		h.Apply(tenantClaim, `status: {phase: Bound}`)
	case holder != h.UID(stagedClaim) && h.policy() == "Delete":
		h.Remove(volume)
	}
	if h.UID(stagedSource) != "" && h.UID(stagedClaim) == "" {
		h.t.Error("CDI would copy the disk again, into a new claim")
	}
	if h.UID(tenantSource) != "" {
		assert.Equal(h.t, "Bound", h.Field(tenantClaim, "status", "phase"), "CDI would make a blank claim")
		h.Apply(tenantClaim, `metadata: {ownerReferences: [{kind: DataVolume, name: vm-disk-db-0, uid: %s}]}`, h.UID(tenantSource))
		h.Apply(tenantSource, `status: {phase: Succeeded}`)
	}
	if h.UID(vmDisk) != "" {
		assert.NotEmpty(h.t, h.UID(tenantSource), "the chart would make a blank DataVolume")
		h.Apply(vmDisk, `status: {conditions: [{type: Ready, status: "True"}]}`)
	}
}

// finish calls HandOff until it is done, or fails for good.
func (h *handoff) finish() error {
	for range 10 {
		awaited, err := h.target.HandOff(h.t.Context(), h.volume, true)
		if _, final := errors.AsType[*api.Error](err); final || err == nil && awaited.What == "" {
			return err
		}
		h.controllers()
	}
	return errors.New("the handoff does not end")
}

func (h *handoff) assertHandedOff(policy string) {
	h.t.Helper()
	assert.Empty(h.t, h.Keys("/staging/"))
	assert.Equal(h.t, []string{tenantSource, vmDisk, tenantClaim}, h.Keys("/tenant-a/"))
	assert.Equal(h.t, h.UID(tenantClaim), h.Field(volume, "spec", "claimRef", "uid"))
	assert.Equal(h.t, "tenant-a", h.Field(volume, "spec", "claimRef", "namespace"))
	assert.Equal(h.t, policy, h.policy())
}

func TestAHandoffMovesTheVolumeAndLabelsItsClaimForBackups(t *testing.T) {
	for _, policy := range []string{"Delete", "Retain"} {
		h := newHandoff(t, policy)
		require.NoError(t, h.finish())
		h.assertHandedOff(policy)
		claim, err := k8sclient.Claims.In(h.Kube, "tenant-a").Get(t.Context(), "vm-disk-db-0")
		require.NoError(t, err)
		assert.Equal(t, map[string]string{"vmferry.io/import": "ours", "app.kubernetes.io/instance": "vm-disk-db-0"}, claim.Labels)
		assert.Equal(t, "Block [ReadWriteMany] 8Gi", fmt.Sprint(*claim.Spec.VolumeMode, " ", claim.Spec.AccessModes, " ", claim.Spec.Resources.Requests.Storage()))
		assert.Equal(t, "8Gi", h.Field(vmDisk, "spec", "values", "storage"))
	}
}

func TestAHandoffSurvivesTheFailureOfAnyWrite(t *testing.T) {
	var writes []string
	clean := newHandoff(t, "Delete")
	clean.OnWrite = func(write string) memkube.Fault {
		writes = append(writes, write)
		return memkube.None
	}
	require.NoError(t, clean.finish())
	require.GreaterOrEqual(t, len(writes), 9)
	for doomed, write := range writes {
		for name, fault := range map[string]memkube.Fault{"before it lands": memkube.BeforeLanding, "with the reply lost": memkube.ReplyLost} {
			t.Run(write+" "+name, func(t *testing.T) {
				h, made := newHandoff(t, "Delete"), 0
				h.OnWrite = func(string) memkube.Fault {
					h.controllers()
					if made++; made == doomed+1 {
						return fault
					}
					return memkube.None
				}
				require.NoError(t, h.finish())
				h.assertHandedOff("Delete")
			})
		}
	}
}

func TestAHandoffRefusesWhatItCannotTrust(t *testing.T) {
	for name, c := range map[string]struct {
		meddle func(*handoff)
		want   api.Code
	}{
		"the volume is gone":                    {func(h *handoff) { h.Remove(volume) }, api.CodeDisksMissing},
		"the staged claim went before its turn": {func(h *handoff) { h.Remove(stagedClaim) }, api.CodeDisksMissing},
		"the volume went to another claim": {func(h *handoff) {
			h.Remove(stagedSource)
			h.Remove(stagedClaim)
			h.Apply(volume, `spec: {claimRef: {namespace: tenant-b, name: theirs, uid: theirs}}`)
		}, api.CodeHandoffFailed},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHandoff(t, "Delete")
			c.meddle(h)
			var refusal *api.Error
			require.ErrorAs(t, h.finish(), &refusal)
			assert.Equal(t, c.want, refusal.Code)
			assert.NotEqual(t, "tenant-a", h.Field(volume, "spec", "claimRef", "namespace"))
			assert.Empty(t, h.UID(vmDisk))
		})
	}
}

func TestAHandoffOverwritesNoClaimOfTheTenants(t *testing.T) {
	h := newHandoff(t, "Delete")
	h.Apply(tenantClaim, `spec: {volumeName: theirs}`)
	_, err := h.target.HandOff(t.Context(), h.volume, true)
	require.ErrorAs(t, err, new(*k8sclient.NotOursError))
	assert.Equal(t, "theirs", h.Field(tenantClaim, "spec", "volumeName"))
	assert.Equal(t, h.UID(stagedClaim), h.Field(volume, "spec", "claimRef", "uid"), "the copy stays where it is")
}

func TestOnlyAVolumeThatIsStillOursIsDeleted(t *testing.T) {
	for holder, want := range map[string]string{
		"namespace: staging, name: staged":        "Delete",
		"namespace: tenant-a, name: vm-disk-db-0": "Delete",
		"namespace: tenant-a, name: staged":       "Retain",
		"namespace: tenant-b, name: vm-disk-db-0": "Retain",
	} {
		h := newHandoff(t, "Retain")
		h.Apply(volume, `spec: {claimRef: {%s}}`, holder)
		require.NoError(t, h.target.DeleteVolume(t.Context(), h.volume))
		assert.Equal(t, want, h.policy(), holder)
	}
}
