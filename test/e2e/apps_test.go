package e2e

// These tests are about Cozystack's apps API, which keeps fewer promises than a CRD, and how the adapter does without them.

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/vmferry/vmferry/api"
	adapter "github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/internal/lab/cozystack"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/internal/rules/hardware"
	"github.com/vmferry/vmferry/k8sclient"
)

type helmRelease struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Upgrade struct{ DisableWait bool }
		Values  struct{ RunStrategy string }
	}
	Status struct {
		ObservedGeneration int64
		Conditions         []metav1.Condition
	}
}

var helmReleases = k8sclient.Kind[helmRelease]{APIVersion: "helm.toolkit.fluxcd.io/v2", Name: "HelmRelease", Resource: "helmreleases"}

// released waits until Flux has finished with a VMInstance's latest values, and the apps API shows as much.
func (s *subject) released(name string) (r *helmRelease) {
	s.t.Helper()
	eventually(s.t, func() error {
		r = must(helmReleases.In(s.kube, s.tenant).Get(s.t.Context(), "vm-instance-"+name))(s.t)
		app := must(vmInstances.In(s.kube, s.tenant).Get(s.t.Context(), name))(s.t)
		if r == nil || app == nil || r.Status.ObservedGeneration != r.Generation || app.ResourceVersion != r.ResourceVersion {
			return fmt.Errorf("the release is %s", control.JSON(r))
		}
		return nil
	})
	return r
}

func TestTheAppsAPIHasCozystacksHabits(t *testing.T) {
	s := newSubject(t, estate.VM{})
	ctx, apps := t.Context(), cozystack.Instances.In(s.kube, s.tenant)
	app := &cozystack.App{ObjectMeta: metav1.ObjectMeta{
		Name: strings.Repeat("a", 42), Finalizers: []string{"example.com/mine"},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: "gone", UID: "gone"}},
	}, Spec: json.RawMessage(`{"instanceType":"","unknown":1}`)}
	_, err := apps.Create(ctx, app)
	require.ErrorContains(t, err, "at most 41")

	app.Name = "broken"
	made := must(apps.Create(ctx, app))(t)
	_, err = apps.Create(ctx, app)
	require.Error(t, err)
	assert.False(t, apierrors.IsAlreadyExists(err))
	release := s.released(app.Name)
	assert.Contains(t, control.JSON(release.Status), "must be specified")
	assert.Empty(t, release.OwnerReferences)
	assert.Equal(t, []string{"finalizers.fluxcd.io"}, release.Finalizers)

	// Both patches test for the same state, and a CRD would refuse the second.
	round := 0
	eventually(t, func() error {
		round++
		before := fmt.Sprint("before-", round)
		must(apps.Merge(ctx, app.Name, `{"metadata":{"annotations":{"mark":"`+before+`"}}}`))(t)
		s.released(app.Name)
		edits := []k8sclient.Edit{{Op: "test", Path: "/metadata/annotations/mark", Value: before}, {Op: "replace", Path: "/metadata/annotations/mark", Value: "after"}}
		must(apps.Edit(ctx, app.Name, edits...))(t)
		_, err := apps.Edit(ctx, app.Name, edits...)
		return err
	})

	made.UID = "of-an-earlier-app"
	require.NoError(t, apps.Delete(ctx, made, metav1.DeletePropagationBackground))
	s.assertOnly()
}

// interposer runs a function before one request of a client: the n-th, or with n zero the first that has the method.
type interposer struct {
	next   http.RoundTripper
	n      int
	method string
	before func()

	mu   sync.Mutex
	seen int
	done bool
}

func (i *interposer) RoundTrip(r *http.Request) (*http.Response, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.seen++; !i.done && (i.seen == i.n || r.Method == i.method) {
		i.done = true
		i.before()
	}
	return i.next.RoundTrip(r)
}

// bareTarget is a target with no disks and no import, handled with the worker's rights. i may be nil.
func (s *subject) bareTarget(name string, i *interposer) adapter.Target {
	config := rest.CopyConfig(s.WorkerConfig)
	if i != nil {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			i.next = next
			return i
		})
	}
	kube := must(k8sclient.New(config))(s.t)
	s.t.Cleanup(kube.Close)
	return adapter.Target{Kube: kube, Target: api.Target{Namespace: s.tenant, Name: name}, Owner: k8sclient.Owner("of-" + name)}
}

// converge repeats a step of the adapter until it has nothing to wait for.
func (s *subject) converge(step func() (pending string, err error)) {
	s.t.Helper()
	eventually(s.t, func() error {
		pending, err := step()
		if pending != "" {
			return errors.Join(errors.New("waiting for "+pending), err)
		}
		return err
	})
}

// standing makes a halted target, and returns when neither Flux nor KubeVirt has more to write about it.
func (s *subject) standing(name, profile string) adapter.Target {
	s.t.Helper()
	target := s.bareTarget(name, nil)
	s.converge(func() (string, error) {
		return target.EnsureInstance(s.t.Context(), hardware.Spec{InstanceType: "u1.small", Profile: profile})
	})
	s.released(name)
	eventually(s.t, func() error {
		if vm := must(control.VMs.In(s.kube, s.tenant).Get(s.t.Context(), "vm-instance-"+name))(s.t); vm.Status.Printable != "Stopped" {
			return errors.New("KubeVirt has not seen the VM")
		}
		return nil
	})
	return target
}

// sourceless is a subject whose source is off, so that its tenant may run VMs of its own.
func sourceless(t *testing.T) *subject {
	t.Helper()
	return newSubject(t, estate.VM{PoweredOn: no})
}

func TestAStartThatIsFrozenAtAnyRequestLosesToAHalt(t *testing.T) {
	s := sourceless(t)
	for n := 1; ; n++ {
		name := fmt.Sprint("frozen-", n)
		target := s.standing(name, "linux")
		freeze := &interposer{n: n, before: func() { s.converge(func() (string, error) { return target.Halt(t.Context()) }) }}
		err := s.bareTarget(name, freeze).Start(t.Context())
		if !freeze.done {
			require.NoError(t, err)
			require.Greater(t, n, 4, "a start reads and writes both the VM and the release")
			return
		}
		assert.Equal(t, "Halted", s.released(name).Spec.Values.RunStrategy, "frozen before request %d", n)
		assert.Empty(t, must(target.Unhalted(t.Context()))(t), "frozen before request %d", n)
	}
}

func TestCleanUpDoesWithoutTheAppsAPIsPromises(t *testing.T) {
	t.Parallel()
	remove := func(s *subject, target adapter.Target) {
		s.converge(func() (string, error) {
			pending, _, err := target.DeleteUnused(s.t.Context(), nil)
			return pending, err
		})
	}
	t.Run("an app that was made just now is found", func(t *testing.T) {
		s := sourceless(t)
		target := s.bareTarget("new", nil)
		require.True(t, must(target.BeginInstance(t.Context(), hardware.Spec{InstanceType: "u1.small"}))(t))
		remove(s, target)
		assert.Empty(t, must(helmReleases.In(s.kube, s.tenant).List(t.Context(), ""))(t))
	})
	t.Run("an app that has lost Flux's finalizer takes its VM with it", func(t *testing.T) {
		s := sourceless(t)
		target := s.standing("labelled", "linux")
		must(vmInstances.In(s.kube, s.tenant).Merge(t.Context(), "labelled", `{"metadata":{"labels":{"team":"web"}}}`))(t)
		require.Empty(t, s.released("labelled").Finalizers)
		remove(s, target)
		assert.Empty(t, must(control.VMs.In(s.kube, s.tenant).List(t.Context(), ""))(t))
	})
	t.Run("an app that takes the name at the last moment is kept", func(t *testing.T) {
		s := sourceless(t)
		target := s.standing("replaced", "linux")
		_, _, err := s.bareTarget("replaced", &interposer{method: http.MethodDelete, before: func() {
			remove(s, target)
			// It has the same label, so that only its UID tells it apart.
			s.standing("replaced", "linux")
		}}).DeleteUnused(t.Context(), nil)
		require.True(t, apierrors.IsConflict(err), err)
		assert.Nil(t, s.released("replaced").DeletionTimestamp)
	})
}

func TestWindowsIsStartedWithTimeToShutDown(t *testing.T) {
	s := sourceless(t)
	for name, c := range map[string]struct {
		profile string
		grace   int64
	}{"windows": {"windows.2k12", 120}, "linux": {"linux", 30}} {
		s.standing(name, c.profile)
		// Flux puts the chart's figure back, so the instance is looked at before Flux is told of the start.
		look := &interposer{n: 4, before: func() {
			eventually(t, func() error {
				running := must(control.VMIs.In(s.kube, s.tenant).Get(t.Context(), "vm-instance-"+name))(t)
				if running == nil {
					return errors.New("it has not started")
				}
				assert.Equal(t, c.grace, running.Spec.GraceSeconds, name)
				return nil
			})
		}}
		require.NoError(t, s.bareTarget(name, look).Start(t.Context()))
		assert.True(t, look.done)
	}
}

func TestTheWorkerChangesLittleOfItsOwnReleasesAndNothingOfOthers(t *testing.T) {
	s := sourceless(t)
	ctx, target := t.Context(), s.standing("ours", "linux")
	s.apply(`{apiVersion: apps.cozystack.io/v1alpha1, kind: VMInstance, metadata: {name: theirs}, spec: {runStrategy: Halted}}`)
	theirs, releases := s.released("theirs"), helmReleases.In(target.Kube, s.tenant)
	_, err := releases.Merge(ctx, theirs.Name, `{"spec":{"values":{"runStrategy":"Always"}}}`)
	require.ErrorContains(t, err, "that it made")
	require.ErrorContains(t, releases.Delete(ctx, theirs, metav1.DeletePropagationBackground), "that it made")
	for _, patch := range []string{
		`{"spec":{"chartRef":{"name":"another"}}}`, `{"spec":{"chartRef":null}}`, `{"spec":{"postRenderers":[]}}`, `{"spec":{"targetNamespace":"another"}}`,
		`{"spec":{"values":{"external":true}}}`, `{"spec":{"install":{"crds":"Create"}}}`, `{"spec":{"upgrade":{"force":true}}}`,
		`{"metadata":{"labels":{"sharding.fluxcd.io/key":"another"}}}`,
	} {
		_, err := releases.Merge(ctx, "vm-instance-ours", patch)
		require.ErrorContains(t, err, "only a HelmRelease's wait", patch)
	}
	_, err = vmInstances.In(target.Kube, "default").Create(ctx, &k8sclient.Meta{ObjectMeta: metav1.ObjectMeta{Name: "stray"}})
	require.ErrorContains(t, err, "allowedNamespaces")
}
