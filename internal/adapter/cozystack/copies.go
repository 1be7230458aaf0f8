package cozystack

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

// copyOfLabel is on each claim that an import hands off. Its value is the same for every import of one source VM,
// so that an earlier or a later import's target is found even when the record knows nothing of it.
const copyOfLabel = "vmferry.io/copy-of"

// place is a namespace and a name.
type place struct{ namespace, name string }

// copiedClaims are those that hold a copy of one of the source's disks, by whether this import made the copy.
type copiedClaims struct {
	ours, others map[place]*corev1.PersistentVolumeClaim
}

func (t Target) copiedClaims(ctx context.Context, copied []Volume) (copiedClaims, error) {
	found := copiedClaims{map[place]*corev1.PersistentVolumeClaim{}, map[place]*corev1.PersistentVolumeClaim{}}
	own, err := t.handedOff(ctx)
	if err != nil {
		return found, err
	}
	for _, v := range copied {
		if !slices.ContainsFunc(own, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Spec.VolumeName == v.Name }) {
			claim, err := t.claimOf(ctx, v)
			if err != nil {
				return found, err
			}
			if claim != nil {
				own = append(own, claim)
			}
		}
	}
	for _, claim := range own {
		found.ours[place{claim.Namespace, claim.Name}] = claim
	}
	if len(own) < len(t.Disks) {
		if err := t.addUnlabelled(ctx, found.ours); err != nil {
			return found, err
		}
	}
	others, err := t.otherImportsClaims(ctx)
	for _, claim := range others {
		found.others[place{claim.Namespace, claim.Name}] = claim
	}
	return found, err
}

// handedOff lists the claims that the import has made for the tenant.
func (t Target) handedOff(ctx context.Context) ([]*corev1.PersistentVolumeClaim, error) {
	return k8sclient.Claims.In(t.Kube, t.Namespace).List(ctx, t.Owner.Selector()+",!"+k8sclient.StagedLabel)
}

// addUnlabelled adds the claims of the import's VMDisks that CDI has made, or is yet to make, and that so lack our label.
func (t Target) addUnlabelled(ctx context.Context, ours map[place]*corev1.PersistentVolumeClaim) error {
	own, err := t.OwnDisks(ctx)
	for disk := range own {
		at := place{t.Namespace, DiskClaim(disk)}
		claim, err := k8sclient.Claims.In(t.Kube, at.namespace).Get(ctx, at.name)
		if err != nil {
			return err
		}
		ours[at] = cmp.Or(claim, &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: at.namespace, Name: at.name}})
	}
	return unlessNoSuchKind(err)
}

// ofOtherImports selects the claims that other imports have copied from the same source.
func (t Target) ofOtherImports() string {
	return copyOfLabel + "=" + t.CopyOf + "," + k8sclient.OwnerLabel + "!=" + string(t.Owner)
}

// otherImportsClaims reads live. A record from a backup knows nothing of a later import, whose claims a lagging cache could hide.
func (t Target) otherImportsClaims(ctx context.Context) ([]*corev1.PersistentVolumeClaim, error) {
	if t.CopyOf == "" {
		return nil, nil
	}
	claims := k8sclient.Claims.In(t.Kube, "")
	found, err := claims.List(ctx, t.ofOtherImports())
	if err != nil || len(t.EarlierOwners) == 0 {
		return found, err
	}
	older, err := claims.List(ctx, "!"+copyOfLabel+","+k8sclient.OwnerLabel+" in ("+strings.Join(t.EarlierOwners, ",")+")")
	return append(found, older...), err
}

// claimOf returns the claim that holds a volume now, which someone may have made by hand. A staged claim is the engine's, and does not count.
func (t Target) claimOf(ctx context.Context, v Volume) (*corev1.PersistentVolumeClaim, error) {
	volume, err := k8sclient.Volumes.In(t.Kube, "").Get(ctx, v.Name)
	if volume == nil || volume.Spec.ClaimRef == nil {
		return nil, err
	}
	holder := volume.Spec.ClaimRef
	if holder.Namespace == v.Namespace && holder.Name == v.Claim && v.Claim != DiskClaim(v.Disk) {
		return nil, nil
	}
	claim, err := k8sclient.Claims.In(t.Kube, holder.Namespace).Get(ctx, holder.Name)
	if claim == nil || claim.Spec.VolumeName != v.Name {
		return nil, err
	}
	return claim, nil
}
