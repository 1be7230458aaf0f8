package cozystack

import (
	"context"
	"encoding/json"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/k8sclient"
)

type diskChart struct{ *control.Cluster }

type diskValues struct {
	Storage      resource.Quantity `json:"storage"`
	StorageClass string            `json:"storageClass"`
	Source       struct {
		Upload *struct{} `json:"upload"`
	} `json:"source"`
}

func readDiskValues(r *release) (values diskValues, problem error) {
	values = diskValues{Storage: resource.MustParse("5Gi"), StorageClass: "replicated"}
	problem = readValues(r, &values)
	return values, problem
}

func (c diskChart) check(ctx context.Context, r *release) (problem, err error) {
	values, problem := readDiskValues(r)
	if problem != nil {
		return problem, nil
	}
	claim, err := k8sclient.Claims.In(c.Kube, r.Namespace).Get(ctx, r.Name)
	if claim != nil && values.Storage.Cmp(*claim.Spec.Resources.Requests.Storage()) > 0 {
		return errors.New("the chart would run a Job to resize the claim, which the lab cannot do"), nil
	}
	return nil, err
}

func (c diskChart) install(ctx context.Context, r *release) (problem, err error) {
	values, _ := readDiskValues(r) // check has read them
	volumes := control.DataVolumes.In(c.Kube, r.Namespace)
	existing, err := volumes.Get(ctx, r.Name)
	if err != nil {
		return nil, err
	}
	if existing != nil {
		if problem := notAdoptable(existing.ObjectMeta); problem != nil {
			return problem, nil
		}
		// The chart keeps its spec, and labels it. The label goes no further, to its claim.
		_, err := volumes.Merge(ctx, r.Name, `{"metadata":{"labels":`+control.JSON(helmMeta(r).Labels)+`}}`)
		return nil, err
	}
	volume := &control.DataVolume{ObjectMeta: helmMeta(r)}
	volume.Spec.ContentType, volume.Spec.Source.Blank, volume.Spec.Storage.StorageClassName = "kubevirt", &struct{}{}, values.StorageClass
	if values.Source.Upload != nil {
		volume.Spec.Source.Blank, volume.Spec.Source.Upload, volume.Annotations[control.BindAtOnce] = nil, values.Source.Upload, ""
	}
	volume.Spec.Storage.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: values.Storage}
	return nil, control.IgnoreExists(volumes.Create(ctx, volume))
}

func (c diskChart) ready(ctx context.Context, r *release) (bool, error) {
	volume, err := control.DataVolumes.In(c.Kube, r.Namespace).Get(ctx, r.Name)
	return volume != nil && volume.Status.Phase == "Succeeded", err
}

func (c diskChart) uninstall(ctx context.Context, namespace, name string) error {
	return deleteIf(ctx, control.DataVolumes.In(c.Kube, namespace), name, func(v *control.DataVolume) bool { return notAdoptable(v.ObjectMeta) == nil })
}

// readValues lays a release's values over the chart's defaults. Unknown ones are ignored.
func readValues(r *release, defaults any) error {
	if len(r.Spec.Values) == 0 {
		return nil
	}
	return json.Unmarshal(r.Spec.Values, defaults)
}
