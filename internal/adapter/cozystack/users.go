package cozystack

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

// copyOfLabel is on each claim that an import hands off. Its value is the same for every import of one source VM,
// so that an earlier or a later import's target is found even when the record knows nothing of it.
const copyOfLabel = "vmferry.io/copy-of"

// User is a VM, of any name and whoever made it, that is a copy of the source.
type User struct {
	// Kind is VMInstance, or one of KubeVirt's kinds for a VM that Cozystack does not manage.
	Kind, Namespace, Name string
	// Ours is true of the VMInstance that the import made, the only one that vmferry may start, halt or delete.
	Ours bool
	// OnOurDisks is false of a VM on another import's disks, and of a namesake on none of the copies.
	OnOurDisks bool
	// Namesake has the target's name and is not ours. On other disks, it may have been restored from the target's backup.
	Namesake bool
	// Runs is true of a VM that runs or is set to. HasRun stays true when it is halted again.
	Runs, HasRun bool
	// StartRequested and StartRevoked say that vmferry has started ours, or has halted it for good.
	StartRequested, StartRevoked bool

	uid    string
	onCopy bool
}

func (u User) String() string { return u.Kind + " " + u.Namespace + "/" + u.Name }

// OnCopy reports whether the VM has a disk that any import copied from the source.
func (u User) OnCopy() bool { return u.onCopy }

// Users lists the VMs that are, or may be, copies of the source, in the order of their names. copied is the volumes that the record knows.
func (t Target) Users(ctx context.Context, copied []Volume) ([]User, error) {
	claims, err := t.copiedClaims(ctx, copied)
	if err != nil {
		return nil, err
	}
	return t.usersOf(ctx, claims)
}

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

func (t Target) otherImportsClaims(ctx context.Context) ([]*corev1.PersistentVolumeClaim, error) {
	if t.CopyOf == "" {
		return nil, nil
	}
	claims := k8sclient.Claims.In(t.Kube, "")
	found, err := claims.List(ctx, copyOfLabel+"="+t.CopyOf+","+k8sclient.OwnerLabel+"!="+string(t.Owner))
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

// RunningOnOtherImports lists the VMs that run on the disks of another import of the same source. It reads little when there is none.
func (t Target) RunningOnOtherImports(ctx context.Context) ([]User, error) {
	if claims, err := t.otherImportsClaims(ctx); len(claims) == 0 {
		return nil, err
	}
	users, err := t.Users(ctx, nil)
	return slices.DeleteFunc(users, func(u User) bool { return !u.Runs || !u.onCopy || u.OnOurDisks }), err
}

func (t Target) usersOf(ctx context.Context, claims copiedClaims) (users []User, err error) {
	namespaces := map[string]bool{t.Namespace: true}
	for _, all := range []map[place]*corev1.PersistentVolumeClaim{claims.ours, claims.others} {
		for at := range all {
			namespaces[at.namespace] = true
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(namespaces)) {
		machines, err := t.machinesIn(ctx, namespace)
		if err != nil {
			return nil, err
		}
		for _, m := range machines {
			for _, claim := range m.claims {
				at := place{namespace, claim}
				m.OnOurDisks = m.OnOurDisks || claims.ours[at] != nil
				m.onCopy = m.OnOurDisks || m.onCopy || claims.others[at] != nil
			}
			if m.onCopy || m.Ours || m.Namesake {
				users = append(users, m.User)
			}
		}
	}
	return users, nil
}

// guestMachine is a VMInstance, its VirtualMachine and its VirtualMachineInstance, or as many of them as exist.
type guestMachine struct {
	User
	claims []string
}

// The parts of those three that tell which disks a VM has, and whether it runs. Anyone may have written them, so little is read.
type (
	anyInstanceSpec struct {
		RunStrategy string  `json:"runStrategy"`
		Disks       []named `json:"disks"`
	}
	anyVM struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct {
			RunStrategy string `json:"runStrategy"`
			Running     bool   `json:"running"`
			Template    struct {
				Spec volumeList `json:"spec"`
			} `json:"template"`
		} `json:"spec"`
		Status struct {
			// ObservedGeneration is set only from a running instance, and stays when that has gone (pkg/virt-controller/watch/vm/vm.go).
			ObservedGeneration int64 `json:"observedGeneration"`
		} `json:"status"`
	}
	anyVMI struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              volumeList `json:"spec"`
	}
	volumeList struct {
		Volumes []struct {
			DataVolume named `json:"dataVolume"`
			Claim      struct {
				Name string `json:"claimName"`
			} `json:"persistentVolumeClaim"`
		} `json:"volumes"`
	}
)

func (a volumeList) claims() (names []string) {
	for _, volume := range a.Volumes {
		names = append(names, cmp.Or(volume.DataVolume.Name, volume.Claim.Name))
	}
	return names
}

// machinesIn reads every VM of a namespace. A kind that the cluster lacks has none.
func (t Target) machinesIn(ctx context.Context, namespace string) ([]*guestMachine, error) {
	var (
		apps     []*app[anyInstanceSpec]
		rendered []*anyVM
		running  []*anyVMI
		group    errgroup.Group
	)
	group.Go(func() (err error) {
		apps, err = appKind[anyInstanceSpec](instances).In(t.Kube, namespace).List(ctx, "")
		return unlessNoSuchKind(err)
	})
	group.Go(func() (err error) {
		rendered, err = k8sclient.Kind[anyVM](vms).In(t.Kube, namespace).List(ctx, "")
		return unlessNoSuchKind(err)
	})
	group.Go(func() (err error) {
		running, err = k8sclient.Kind[anyVMI](vmis).In(t.Kube, namespace).List(ctx, "")
		return unlessNoSuchKind(err)
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}

	byName := map[string]*guestMachine{}
	note := func(kind, renderedName string, runs bool, claims []string) *guestMachine {
		m := byName[renderedName]
		if m == nil {
			m = &guestMachine{User: User{Kind: kind, Namespace: namespace, Name: renderedName, Namesake: namespace == t.Namespace && renderedName == t.renderedName()}}
			byName[renderedName] = m
		}
		m.Runs, m.HasRun, m.claims = m.Runs || runs, m.HasRun || runs, append(m.claims, claims...)
		return m
	}
	for _, instance := range apps {
		var claims []string
		for _, disk := range instance.Spec.Disks {
			claims = append(claims, DiskClaim(disk.Name))
		}
		// Without a strategy the chart runs the VM.
		m := note(instances.Name, instancePrefix+instance.Name, instance.Spec.RunStrategy != halted, claims)
		m.Name, m.uid = strings.TrimPrefix(m.Name, instancePrefix), string(instance.UID)
		if m.Ours = m.Namesake && t.Owner.Owns(instance); m.Ours {
			mark := instance.Annotations[startAnnotation]
			m.Namesake, m.StartRequested, m.StartRevoked = false, mark == startRequested, mark == startRevoked
		}
	}
	for _, vm := range rendered {
		m := note(vms.Name, vm.Name, vm.Spec.Running || cmp.Or(vm.Spec.RunStrategy, halted) != halted, vm.Spec.Template.Spec.claims())
		m.HasRun = m.HasRun || vm.Status.ObservedGeneration > 0
	}
	for _, vmi := range running {
		note(vmis.Name, vmi.Name, true, vmi.Spec.claims())
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *guestMachine) int { return cmp.Compare(a.Name, b.Name) }), nil
}

func unlessNoSuchKind(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
