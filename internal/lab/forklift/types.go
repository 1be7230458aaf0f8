package forklift

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vmferry/vmferry/k8sclient"
)

const apiVersion = "forklift.konveyor.io/v1beta1"

var (
	providers   = k8sclient.Kind[provider]{APIVersion: apiVersion, Name: "Provider", Resource: "providers"}
	networkMaps = k8sclient.Kind[resourceMap]{APIVersion: apiVersion, Name: "NetworkMap", Resource: "networkmaps"}
	storageMaps = k8sclient.Kind[resourceMap]{APIVersion: apiVersion, Name: "StorageMap", Resource: "storagemaps"}
	plans       = k8sclient.Kind[plan]{APIVersion: apiVersion, Name: "Plan", Resource: "plans"}
	migrations  = k8sclient.Kind[migration]{APIVersion: apiVersion, Name: "Migration", Resource: "migrations"}
)

type ref struct {
	Name       string    `json:"name,omitempty"`
	Namespace  string    `json:"namespace,omitempty"`
	UID        types.UID `json:"uid,omitempty"`
	Generation int64     `json:"generation,omitempty"`
}

func refTo(object metav1.ObjectMeta) ref {
	return ref{Name: object.Name, Namespace: object.Namespace, UID: object.UID, Generation: object.Generation}
}

type idRef struct {
	Kind string `json:"kind,omitempty"`
	ID   string `json:"id"`
}

type providerPair struct {
	Source      ref `json:"source"`
	Destination ref `json:"destination"`
}

type mapPair struct {
	Network ref `json:"network"`
	Storage ref `json:"storage"`
}

type condition struct {
	Type     string   `json:"type"`
	Status   string   `json:"status"`
	Category string   `json:"category"`
	Reason   string   `json:"reason,omitempty"`
	Message  string   `json:"message"`
	Items    []string `json:"items,omitempty"`
	// Durable conditions outlive the reconcile that set them.
	Durable bool      `json:"durable,omitempty"`
	Since   time.Time `json:"lastTransitionTime"`
}

type conditions []condition

func (c conditions) has(kinds ...string) bool {
	return slices.ContainsFunc(c, func(one condition) bool { return slices.Contains(kinds, one.Type) })
}

func (c conditions) blocked() bool {
	return slices.ContainsFunc(c, func(one condition) bool { return one.Category == "Critical" })
}

func (c *conditions) add(category, kind, reason, message string, items ...string) {
	durable := kind == "Succeeded" || kind == "Failed" || kind == "Canceled"
	*c = append(*c, condition{Type: kind, Status: "True", Category: category, Reason: reason, Message: message, Items: items, Durable: durable, Since: now()})
}

// since keeps the times of conditions that were already true.
func (c conditions) since(earlier conditions) conditions {
	for i := range c {
		if at := slices.IndexFunc(earlier, func(one condition) bool { return one.Type == c[i].Type }); at >= 0 {
			c[i].Since = earlier[at].Since
		}
	}
	return c
}

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }

type provider struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Type     string            `json:"type"`
		URL      string            `json:"url"`
		Secret   ref               `json:"secret"`
		Settings map[string]string `json:"settings,omitempty"`
	} `json:"spec"`
	Status providerStatus `json:"status"`
}

type providerStatus struct {
	Conditions            conditions `json:"conditions,omitempty"`
	ObservedGeneration    int64      `json:"observedGeneration,omitempty"`
	Phase                 string     `json:"phase,omitempty"`
	SecretResourceVersion string     `json:"secretResourceVersion,omitempty"`
}

type resourceMap struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Provider providerPair `json:"provider"`
		Map      []mapEntry   `json:"map"`
	} `json:"spec"`
	Status struct {
		Conditions         conditions `json:"conditions,omitempty"`
		ObservedGeneration int64      `json:"observedGeneration,omitempty"`
	} `json:"status"`
}

type mapEntry struct {
	Source      idRef `json:"source"`
	Destination struct {
		Type         string                            `json:"type,omitempty"`
		StorageClass string                            `json:"storageClass,omitempty"`
		AccessMode   corev1.PersistentVolumeAccessMode `json:"accessMode,omitempty"`
		VolumeMode   *corev1.PersistentVolumeMode      `json:"volumeMode,omitempty"`
	} `json:"destination"`
}

func (m *resourceMap) find(id string) *mapEntry {
	if at := slices.IndexFunc(m.Spec.Map, func(e mapEntry) bool { return e.Source.ID == id }); at >= 0 {
		return &m.Spec.Map[at]
	}
	return nil
}

type plan struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Provider        providerPair `json:"provider"`
		Map             mapPair      `json:"map"`
		TargetNamespace string       `json:"targetNamespace"`
		Type            string       `json:"type,omitempty"`
		Warm            bool         `json:"warm,omitempty"`
		Archived        bool         `json:"archived,omitempty"`
		// DeleteVMOnFailMigration is true unless it is set.
		DeleteVMOnFailMigration *bool    `json:"deleteVmOnFailMigration,omitempty"`
		VMs                     []planVM `json:"vms"`
	} `json:"spec"`
	Status planStatus `json:"status"`
}

func (p *plan) warm() bool { return p.Spec.Warm || p.Spec.Type == "warm" }

type planVM struct {
	ID               string `json:"id"`
	TargetName       string `json:"targetName,omitempty"`
	TargetPowerState string `json:"targetPowerState,omitempty"`
}

type planStatus struct {
	Conditions         conditions `json:"conditions,omitempty"`
	ObservedGeneration int64      `json:"observedGeneration,omitempty"`
	Migration          struct {
		timed
		History []snapshot  `json:"history,omitempty"`
		VMs     []*vmStatus `json:"vms,omitempty"`
	} `json:"migration"`
}

// snapshot is what a Migration began with. If any of it changes, the Migration is canceled.
type snapshot struct {
	Conditions conditions   `json:"conditions,omitempty"`
	Migration  ref          `json:"migration"`
	Plan       ref          `json:"plan"`
	Map        mapPair      `json:"map"`
	Provider   providerPair `json:"provider"`
}

type timed struct {
	Started   time.Time `json:"started,omitzero"`
	Completed time.Time `json:"completed,omitzero"`
}

type migration struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Plan    ref       `json:"plan"`
		Cancel  []idRef   `json:"cancel,omitempty"`
		Cutover time.Time `json:"cutover,omitzero"`
	} `json:"spec"`
	Status migrationStatus `json:"status"`
}

type migrationStatus struct {
	timed
	Conditions         conditions  `json:"conditions,omitempty"`
	ObservedGeneration int64       `json:"observedGeneration,omitempty"`
	VMs                []*vmStatus `json:"vms,omitempty"`
}

type vmStatus struct {
	planVM
	timed
	Name              string      `json:"name"`
	Phase             string      `json:"phase"`
	Pipeline          []*step     `json:"pipeline"`
	Conditions        conditions  `json:"conditions,omitempty"`
	Error             *failure    `json:"error,omitempty"`
	RestorePowerState string      `json:"restorePowerState,omitempty"`
	Warm              *warmStatus `json:"warm,omitempty"`
}

func (vm *vmStatus) step(name string) *step {
	return vm.Pipeline[slices.IndexFunc(vm.Pipeline, func(s *step) bool { return s.Name == name })]
}

type failure struct {
	Phase   string   `json:"phase"`
	Reasons []string `json:"reasons"`
}

type step struct {
	timed
	Name        string            `json:"name"`
	Description string            `json:"description,omitempty"`
	Phase       string            `json:"phase,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Progress    struct {
		Completed int64 `json:"completed"`
		Total     int64 `json:"total"`
	} `json:"progress"`
	Error *failure `json:"error,omitempty"`
	Tasks []*step  `json:"tasks,omitempty"`
}

type warmStatus struct {
	Successes           int       `json:"successes"`
	Failures            int       `json:"failures"`
	ConsecutiveFailures int       `json:"consecutiveFailures"`
	NextPrecopyAt       time.Time `json:"nextPrecopyAt,omitzero"`
	Precopies           []precopy `json:"precopies,omitempty"`
}

type precopy struct {
	Snapshot string    `json:"snapshot"`
	Start    time.Time `json:"start"`
	End      time.Time `json:"end,omitzero"`
}
