package forklift

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

type migration struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Plan    objectRef `json:"plan"`
		Cancel  []idRef   `json:"cancel,omitempty"`
		Cutover string    `json:"cutover,omitempty"`
	} `json:"spec"`
	Status migrationStatus `json:"status,omitzero"`
}

// EnsureMigration starts the attempt's copy. For a cold Plan, Forklift would
// shut a running source down itself, so the caller sees it off first.
func (c Client) EnsureMigration(ctx context.Context, a Attempt) error {
	m := &migration{ObjectMeta: a.Owner.Meta(a.Name())}
	m.Spec.Plan = c.ref(a.Name())
	_, err := migrations.In(c.Kube, c.Namespace).Ensure(ctx, m)
	return err
}

// EnsureCutover makes a warm Migration copy the last changes.
func (c Client) EnsureCutover(ctx context.Context, a Attempt) error {
	all := migrations.In(c.Kube, c.Namespace)
	m, err := all.Get(ctx, a.Name())
	if m == nil || m.Spec.Cutover != "" {
		return err
	}
	// The server's own timestamp is in the past whatever this worker's clock says.
	_, err = all.Merge(ctx, a.Name(), fmt.Sprintf(`{"spec":{"cutover":%q}}`, m.CreationTimestamp.UTC().Format(time.RFC3339)))
	return err
}

// Transfer reads the attempt's Migration.
func (c Client) Transfer(ctx context.Context, a Attempt) (Transfer, error) {
	m, err := migrations.In(c.Kube, c.Namespace).Get(ctx, a.Name())
	if m == nil {
		return Transfer{State: Absent}, err
	}
	return m.transfer(), nil
}

// Finished returns the owner's Migration that has succeeded. A new attempt is made only once the one before is gone.
func (c Client) Finished(ctx context.Context, owner k8sclient.Owner) (Transfer, error) {
	list, err := noneIfUnserved(migrations.In(c.Kube, c.Namespace).List(ctx, owner.Selector()))
	for _, m := range list {
		if t := m.transfer(); t.State == Succeeded && m.DeletionTimestamp == nil {
			return t, nil
		}
	}
	return Transfer{State: Absent}, err
}

// WatchMigration wakes a wait when the attempt's Migration changes.
func (c Client) WatchMigration(a Attempt) k8sclient.Watch {
	return migrations.In(c.Kube, c.Namespace).Watch(k8sclient.OwnerLabel, c.Namespace, a.Name())
}

// CancelMigrations cancels an owner's unfinished Migrations. It returns what to
// wait for before calling it again, or "" once none of them can copy or touch power.
func (c Client) CancelMigrations(ctx context.Context, owner k8sclient.Owner, vmID string) (pending string, err error) {
	all := migrations.In(c.Kube, c.Namespace)
	list, err := noneIfUnserved(all.List(ctx, owner.Selector()))
	if err != nil {
		return "", err
	}
	for _, m := range list {
		if m.transfer().State.ended() {
			continue
		}
		if len(m.Spec.Cancel) == 0 {
			if _, err := all.Edit(ctx, m.Name, k8sclient.Edit{Op: "add", Path: "/spec/cancel", Value: []idRef{{vmID}}}); err != nil {
				return "", err
			}
		}
		// One that is held up by its Plan gets no outcome, and cancels itself if it ever starts.
		if neverRan := m.Status.Started.IsZero() && m.Status.has("PlanNotReady"); !neverRan {
			pending = "Forklift to cancel Migration " + m.Name
		}
	}
	return pending, nil
}
