package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/k8sclient"
)

// looks is what a quarantine changes.
type looks struct {
	name, notes string
	// connects says of each adapter, by MAC address, whether it connects at power-on.
	connects map[string]bool
}

func (s *subject) adapters() object.VirtualDeviceList {
	return object.VirtualDeviceList(must(s.VCenter.Properties(s.t.Context(), s.vm.ID))(s.t).Config.Hardware.Device).SelectByType((*types.VirtualEthernetCard)(nil))
}

func (s *subject) looks() looks {
	vm := must(s.VCenter.Properties(s.t.Context(), s.vm.ID))(s.t)
	l := looks{vm.Name, strings.TrimSpace(vm.Config.Annotation), map[string]bool{}}
	for _, adapter := range s.adapters() {
		card := adapter.(types.BaseVirtualEthernetCard).GetVirtualEthernetCard()
		l.connects[card.MacAddress] = card.Connectable.StartConnected
	}
	return l
}

func (s *subject) reconfigure(spec types.VirtualMachineConfigSpec) {
	s.admin(func(ctx context.Context, vm *object.VirtualMachine) (*object.Task, error) {
		return vm.Reconfigure(ctx, spec)
	})
}

func (s *subject) assertQuarantined(before looks) {
	s.t.Helper()
	now := s.looks()
	assert.Equal(s.t, before.name+"-retired-"+s.vm.ID, now.name)
	assert.Equal(s.t, 1, strings.Count(now.notes, "Do not power this VM on"))
	assert.Contains(s.t, now.notes, before.notes)
	assert.Len(s.t, now.connects, len(before.connects))
	assert.NotContains(s.t, fmt.Sprint(now.connects), "true")
}

func (s *subject) exists() bool { return s.VCenter.Entities("VirtualMachine")[s.vm.ID] != "" }

func (s *subject) destroyArgs(flags ...string) []string {
	return append([]string{"retire", s.id, "--destroy", "--confirm-name", s.vm.Name, "--hold", "0s"}, flags...)
}

func TestARollbackUndoesAFenceAndAQuarantine(t *testing.T) {
	s := newSubject(t, estate.VM{Autostart: true, Networks: []string{"VM Network", "VM Network"}})
	spare := s.adapters()[1]
	spare.GetVirtualDevice().Connectable = &types.VirtualDeviceConnectInfo{}
	s.reconfigure(types.VirtualMachineConfigSpec{
		Annotation:   "Owner: payroll\nroot password: hunter2",
		DeviceChange: []types.BaseVirtualDeviceConfigSpec{&types.VirtualDeviceConfigSpec{Operation: types.VirtualDeviceConfigSpecOperationEdit, Device: spare}},
	})
	before := s.looks()
	require.Equal(t, 1, strings.Count(fmt.Sprint(before.connects), "true"))
	s.start()
	s.fails(api.CodeImportInProgress, "retire", s.id)
	s.signal(api.SignalCutover, nil)
	assert.Contains(t, s.await(api.PhaseSucceeded).Message, "It is fenced")
	assert.NotContains(t, fmt.Sprint(s.looks().connects), "true")
	assert.Contains(t, s.looks().notes, "vmferry rollback "+s.id)
	assert.NotContains(t, must(s.VCenter.Autostart(t.Context(), s.vm.ID))(t), s.vm.ID)

	s.ok("retire", s.id, "--by", "ana")
	again := s.command(t, "", "temporal", "workflow", "execute", "--type", "Retire", "--task-queue", "vmferry", "--input", fmt.Sprintf(`{"source":"lab","vm":%q}`, s.looks().name))
	require.Zero(t, again.exit, again)
	s.assertQuarantined(before)
	assert.Equal(t, 1, s.record().count("source quarantined"))
	assert.NotContains(t, s.storedRecord().Data["record.json"], "hunter2")
	assert.True(t, s.ok("import", s.vm.Name, "--source", s.source, "-n", s.tenant).AlreadyImported)
	s.fails(api.CodeHoldNotOver, "retire", s.id, "--destroy", "--confirm-name", s.vm.Name)

	s.ok("rollback", s.vm.Name, "--source", s.source, "--yes")
	s.assertRolledBack()
	assert.Equal(t, before, s.looks())
	assert.Contains(t, must(s.VCenter.Autostart(t.Context(), s.vm.ID))(t), s.vm.ID)
	assertBefore(t, "the quarantine is lifted first", []*subject{s}, lastEvent("VmReconfiguredEvent"), []*subject{s}, sourceStarted)
	s.fails(api.CodeRefused, s.destroyArgs()...)
}

func TestADestroyedSourceStaysImportedAndItsAppCannotGoBack(t *testing.T) {
	f := parallelWave(t)
	tiers := f.app(api.App{Name: "crm"}, one, []estate.VM{{Denied: []string{"VirtualMachine.Inventory.Delete"}}})
	db, web := tiers[0][0], tiers[1][0]
	f.exits(0, "wave", "start", f.path())
	before := web.looks()
	web.fails(api.CodePermissionDenied, web.destroyArgs()...)
	assert.Equal(t, before, web.looks(), "a refusal changes nothing")
	web.ok("retire", web.id)

	assert.Equal(t, 2, db.vmferry("retire", db.id, "--destroy", "--hold", "0s", "--yes").exit, "--yes is not the name")
	db.fails(api.CodeRefused, db.destroyArgs("--confirm-name", web.vm.Name)...)
	db.fails(api.CodeHoldNotOver, db.destroyArgs("--hold", "1ms")...)
	run := func(strategy string) {
		must(vmInstances.In(f.kube, db.tenant).Merge(t.Context(), db.vm.Name, `{"spec":{"runStrategy":"`+strategy+`"}}`))(t)
		eventually(t, func() error {
			if db.targetRuns() != (strategy == "Always") {
				return fmt.Errorf("the target is not yet %s", strategy)
			}
			return nil
		})
	}
	run("Halted")
	db.fails(api.CodeTargetUnhealthy, db.destroyArgs()...)
	require.True(t, db.exists())
	run("Always")

	typed := f.command(t, db.vm.Name+"\n", vmferry, "retire", db.id, "--destroy", "--hold", "0s")
	require.Zero(t, typed.exit, typed)
	assert.False(t, db.exists())
	db.ok(db.destroyArgs()...)
	assert.Equal(t, "destroyed", f.report(t, db.id)[0].Retirement)

	assert.Equal(t, api.CodeSourceDestroyed, f.exits(1, "rollback", f.Name, "--app", "crm", "--yes").Error.Code)
	db.fails(api.CodeSourceDestroyed, "rollback", db.id, "--yes")
	assert.True(t, db.targetRuns() && web.targetRuns())
	web.assertQuarantined(before)
	again := f.exits(0, "wave", "start", f.path())
	assert.True(t, entryOf(again, db).AlreadyImported && entryOf(again, web).AlreadyImported, "%+v", again)
}

func TestASourceThatHoldsTheOnlyCopyOfSomethingIsNotDestroyed(t *testing.T) {
	t.Parallel()
	// The observer is sent away, because the test itself loses a volume and runs both copies.
	w := sharedWorld(t)
	s := w.subject(t, estate.VM{Disks: twoDisks})
	s.ok(s.auto()...)
	require.Empty(t, w.observer.release(s))

	s.admin(powerOn)
	findings, _ := w.doctor(t)
	assert.Contains(t, findings, "failed both-copies: BOTH COPIES RUN of "+s.vm.Name+": "+s.vm.ID+" in vCenter, and VMInstance "+s.tenant+"/"+s.vm.Name)
	s.admin(powerOff)
	assert.Contains(t, s.fails(api.CodeSourceChanged, s.destroyArgs()...).Error.Message, "--discard-changes")

	claims, name := k8sclient.Claims.In(s.kube, s.tenant), "vm-disk-"+s.vm.Name+"-disk-1"
	copied := must(claims.Get(t.Context(), name))(t)
	require.NoError(t, claims.Delete(t.Context(), copied, metav1.DeletePropagationBackground))
	eventually(t, func() error {
		if blank := must(claims.Get(t.Context(), name))(t); blank == nil || blank.UID == copied.UID || blank.Status.Phase != corev1.ClaimBound {
			return errors.New("CDI has not made the claim again")
		}
		return nil
	})
	assert.Contains(t, s.fails(api.CodeTargetUnhealthy, s.destroyArgs("--discard-changes")...).Error.Message, "the volume of VMDisk "+s.vm.Name+"-disk-1")
	assert.True(t, s.exists())
}

// sweepRetirement fails every write of a retirement, of the rollback that undoes it, and of a destruction, at one moment.
// The rollback races the destruction, which is terminated the first time and wins the second.
func (b *saboteur) sweepRetirement(t *testing.T, when moment) {
	doomed := []string{
		"BeginRetirement: PUT configmaps #1", "QuarantineSource: PUT configmaps #1", "QuarantineSource: vCenter ReconfigVM_Task #1", "EndRetirement: PUT configmaps #1",
		"HaltTarget: vCenter ReconfigVM_Task #1", "HaltTarget: vCenter Rename_Task #1", "HaltTarget: PUT configmaps #1",
		"DestroySource: PUT configmaps #1", "DestroySource: vCenter Destroy_Task #1",
	}
	// The writes after vCenter's come later if those before them had to be repeated.
	doomed = append(doomed, map[moment][]string{
		beforeLanding: {"QuarantineSource: PUT configmaps #3", "DestroySource: PUT configmaps #4"},
		replyLost:     {"QuarantineSource: PUT configmaps #2", "DestroySource: PUT configmaps #3"},
	}[when]...)
	s, sc := b.raceDestruction(t, doomed, when, func(s *subject) {
		require.NoError(t, b.temporal.TerminateWorkflow(t.Context(), api.SequelID(api.WorkflowRetire, s.id), "", "test"))
		s.await(api.PhaseRolledBack)
	})
	s.assertRolledBack()
	assert.Equal(t, looks{s.vm.Name, "", map[string]bool{s.adapters()[0].(types.BaseVirtualEthernetCard).GetVirtualEthernetCard().MacAddress: true}}, s.looks())

	lost, other := b.raceDestruction(t, doomed, when, func(*subject) {})
	assert.Equal(t, api.CodeSourceDestroyed, lost.finish(must(b.starter.Find(t.Context(), api.SequelID(api.WorkflowRollback, lost.id)))(t)).Error.Code)
	assert.False(t, lost.exists())
	assert.True(t, lost.targetRuns())
	assert.Equal(t, 1, lost.record().count("source destroyed"))
	assert.True(t, s.exists(), "the terminated destruction went on, and must have been refused")
	assert.Subset(t, slices.Concat(sc.struck, other.struck), doomed)
}

// raceDestruction holds a destruction back until a rollback has begun, and meanwhile has returned.
func (b *saboteur) raceDestruction(t *testing.T, doomed []string, when moment, meanwhile func(*subject)) (*subject, *script) {
	s := b.subject(t, estate.VM{})
	in := s.input()
	in.Cutover = api.CutoverAuto
	s.launch(s.id, in)
	s.finish(s.run())
	before, reached, reopening, proceed := s.looks(), make(chan struct{}), make(chan struct{}), make(chan struct{})
	sc := &script{subject: s, doomed: doomed, moment: when}
	sc.atStep = func(step string) {
		switch step {
		case "DestroySource #1":
			close(reached)
			<-proceed
			sc.begin("DestroySource") // its calls to vCenter would pass for the rollback's
		case "Reopen #1":
			close(reopening)
		}
	}
	b.scripts.Store(s.vm.ID, sc)
	ended := make(chan error, 1)
	go func() {
		_, err := b.starter.Retire(t.Context(), api.RetireInput{ImportRef: api.ImportRef{ID: s.id}, Destroy: true, ConfirmName: s.vm.Name, Hold: "0s"})
		ended <- err
	}()
	select {
	case <-reached:
	case err := <-ended:
		require.FailNow(t, "the retirement ended early", err)
	}
	s.assertQuarantined(before)
	must(b.starter.Rollback(t.Context(), api.ImportRef{ID: s.id}))(t)
	<-reopening
	meanwhile(s)
	close(proceed)
	<-ended
	return s, sc
}
