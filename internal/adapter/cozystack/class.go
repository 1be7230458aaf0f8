package cozystack

import (
	"context"
	"slices"
	"strconv"
	"strings"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/readiness"
	"github.com/vmferry/vmferry/k8sclient"
)

const linstor = "linstor.csi.linbit.com"

var classes = k8sclient.Kind[storagev1.StorageClass]{APIVersion: "storage.k8s.io/v1", Name: "StorageClass", Resource: "storageclasses"}

// Classes returns the storage classes, newest first.
func (c Cluster) Classes(ctx context.Context) ([]readiness.Class, error) {
	found, err := classes.In(c.Kube, "").List(ctx, "")
	slices.SortStableFunc(found, func(a, b *storagev1.StorageClass) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	var list []readiness.Class
	for _, class := range found {
		list = append(list, describeClass(class))
	}
	return list, err
}

// Class returns one storage class, and refuses if it is gone.
func (c Cluster) Class(ctx context.Context, name string) (readiness.Class, error) {
	found, err := classes.In(c.Kube, "").Get(ctx, name)
	if err != nil {
		return readiness.Class{}, err
	}
	if found == nil {
		return readiness.Class{}, api.Errorf(api.CodeStorageClassUnusable, "There is no storage class %q. Put it back, or choose another with --storage-class (storageClass).", name)
	}
	return describeClass(found), nil
}

func describeClass(stored *storagev1.StorageClass) readiness.Class {
	class := readiness.Class{
		Name:      stored.Name,
		Default:   stored.Annotations["storageclass.kubernetes.io/is-default-class"] == "true",
		BindsLate: stored.VolumeBindingMode != nil && *stored.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer,
	}
	if stored.Provisioner != linstor {
		return class
	}
	// linstor-csi takes a parameter in any case, with or without its prefix. Unless told
	// otherwise it makes one copy, under DRBD (pkg/volume/parameter.go).
	class.Copies = 1
	for key, value := range stored.Parameters {
		words := strings.Fields(value)
		switch strings.TrimPrefix(strings.ToLower(key), linstor+"/") {
		case "layerlist":
			class.SingleNode = len(words) > 0 && !strings.EqualFold(words[0], "drbd")
		case "autoplace", "placementcount":
			count, _ := strconv.Atoi(value) // the driver refuses what is no number
			class.Copies = max(class.Copies, count)
		case "nodelist":
			class.Copies = max(class.Copies, len(words))
		}
	}
	if class.SingleNode {
		class.Copies = 1
	}
	return class
}
