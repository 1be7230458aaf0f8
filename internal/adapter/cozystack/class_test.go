package cozystack

import (
	"testing"

	"github.com/stretchr/testify/assert"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/vmferry/vmferry/internal/rules/readiness"
)

func TestLINSTORsParametersSayWhereAVolumeLives(t *testing.T) {
	type parameters = map[string]string
	for _, c := range []struct {
		provisioner string
		parameters  parameters
		want        readiness.Class
	}{
		{linstor, parameters{linstor + "/layerList": "storage"}, readiness.Class{SingleNode: true, Copies: 1}},
		{linstor, parameters{"layerlist": "luks storage", "autoPlace": "2"}, readiness.Class{SingleNode: true, Copies: 1}},
		{linstor, parameters{linstor + "/layerList": "DRBD storage", linstor + "/autoPlace": "3"}, readiness.Class{Copies: 3}},
		{linstor, parameters{linstor + "/placementCount": "2"}, readiness.Class{Copies: 2}},
		{linstor, parameters{"nodeList": "a b"}, readiness.Class{Copies: 2}},
		{linstor, nil, readiness.Class{Copies: 1}},
		{"rbd.csi.ceph.com", parameters{"layerList": "storage"}, readiness.Class{}},
	} {
		assert.Equal(t, c.want, describeClass(&storagev1.StorageClass{Provisioner: c.provisioner, Parameters: c.parameters}), c.parameters)
	}
}
