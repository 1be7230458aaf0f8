package cozystack

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/internal/rules/readiness"
	"github.com/vmferry/vmferry/k8sclient"
)

const (
	// ownQuota is the quota that a tenant declares, for itself and the tenants under it that declare none.
	ownQuota = "tenant-quota"
	// PoolQuota is what those tenants leave one of them. Cozystack lowers it as the others' use grows (internal/controller/tenantquota).
	PoolQuota = "tenant-quota-allocated"
)

var quotas = k8sclient.Kind[corev1.ResourceQuota]{APIVersion: "v1", Name: "ResourceQuota", Resource: "resourcequotas"}

// Allowances returns what is left of those of a namespace's quotas that an import counts against.
func (c Cluster) Allowances(ctx context.Context, namespace string) ([]readiness.Allowance, error) {
	found, err := quotas.In(c.Kube, namespace).List(ctx, "")
	return allowances(found), err
}

func allowances(quotas []*corev1.ResourceQuota) (list []readiness.Allowance) {
	for _, quota := range quotas {
		if !coversLaunchers(quota.Spec) {
			continue
		}
		for name, left := range quota.Spec.Hard {
			left.Sub(quota.Status.Used[name])
			allowance := readiness.Allowance{Quota: quota.Name, Resource: string(name), Left: left.Value()}
			if readiness.InThousandths(allowance.Resource) {
				allowance.Left = left.MilliValue()
			}
			list = append(list, allowance)
		}
	}
	slices.SortFunc(list, func(a, b readiness.Allowance) int {
		return cmp.Or(cmp.Compare(a.Quota, b.Quota), cmp.Compare(a.Resource, b.Resource))
	})
	return list
}

// coversLaunchers reports whether a quota's scopes take in a VM's Pod, which has requests, no deadline and no priority class.
func coversLaunchers(spec corev1.ResourceQuotaSpec) bool {
	scopes := slices.Clone(spec.Scopes)
	for _, test := range cmp.Or(spec.ScopeSelector, &corev1.ScopeSelector{}).MatchExpressions {
		if test.Operator != corev1.ScopeSelectorOpDoesNotExist && test.Operator != corev1.ScopeSelectorOpNotIn {
			scopes = append(scopes, test.ScopeName)
		}
	}
	return !slices.ContainsFunc(scopes, func(scope corev1.ResourceQuotaScope) bool {
		return scope != corev1.ResourceQuotaScopeNotTerminating && scope != corev1.ResourceQuotaScopeNotBestEffort
	})
}

// Pool names the tenant whose quota a namespace shares: the nearest one, from itself upwards, that declares one.
func (c Cluster) Pool(ctx context.Context, namespace string) (string, error) {
	const root = "tenant-root"
	for namespace != root && strings.HasPrefix(namespace, "tenant-") {
		found, err := quotas.In(c.Kube, namespace).List(ctx, "")
		if err != nil || slices.ContainsFunc(found, func(q *corev1.ResourceQuota) bool { return q.Name == ownQuota }) {
			return namespace, err
		}
		// The parent of tenant-a-b is tenant-a, and its parent is the root.
		if namespace = namespace[:strings.LastIndex(namespace, "-")]; namespace == "tenant" {
			namespace = root
		}
	}
	return namespace, nil
}

// Placed says how much of the target is in its namespace. Kubernetes charges a quota before it
// stores an object, so the Allowances that are read afterwards have all of it counted.
func (t Target) Placed(ctx context.Context) (placed readiness.Placed, err error) {
	vm, err := vms.In(t.Kube, t.Namespace).Get(ctx, t.renderedName())
	if err != nil {
		return placed, err
	}
	if vm != nil {
		placed.Instance = true
		placed.Launcher, err = t.hasLauncher(ctx)
		return placed, err
	}
	for i, disk := range t.Disks {
		claim, err := k8sclient.Claims.In(t.Kube, t.Namespace).Get(ctx, diskPrefix+disk)
		if err != nil {
			return placed, err
		}
		if claim != nil {
			placed.Disks = append(placed.Disks, i)
		}
	}
	return placed, nil
}

func (t Target) hasLauncher(ctx context.Context) (bool, error) {
	vmi, err := vmis.In(t.Kube, t.Namespace).Get(ctx, t.renderedName())
	if vmi == nil {
		return false, err
	}
	found, err := pods.In(t.Kube, t.Namespace).List(ctx, "kubevirt.io/created-by="+string(vmi.UID))
	return len(found) > 0, err
}
