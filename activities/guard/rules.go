package guard

import (
	"context"
	"strings"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/view/text"
)

// Stranger returns a copy of the source that runs and is not vmferry's to halt, or nil.
// Before the commit, a VM that only has the target's name has taken it for something else.
func (s Sight) Stranger(rec *record.Record) *cozystack.User {
	return s.Find(func(u cozystack.User) bool { return u.Runs && !u.Ours && (u.OnCopy() || rec.Committed()) })
}

// RefuseStranger refuses to start anything beside a Stranger.
func (s Sight) RefuseStranger(rec *record.Record) error {
	if stranger := s.Stranger(rec); stranger != nil {
		return CopyRunning(*stranger)
	}
	return nil
}

// CopyRunning tells of a Stranger.
func CopyRunning(u cozystack.User) *api.Error {
	how := "runs on the disks that this import copied"
	switch {
	case u.OnOurDisks:
	case u.OnCopy():
		how = "runs on the disks that another import copied from this VM"
	default:
		how = "runs in the target's place, and may be a copy of it"
	}
	return api.Errorf(api.CodeCopyRunning, "%s %s. This import did not make it, and will neither halt it nor start another copy beside it. Halt it yourself first.", u, how)
}

// Target returns the VM that has the import's disks: its own VMInstance, or one that has taken that's place. It is nil if there is none.
func (s Sight) Target() *cozystack.User {
	if ours := s.Ours(); ours != nil {
		return ours
	}
	if running := s.Find(func(u cozystack.User) bool { return u.OnOurDisks && u.Runs }); running != nil {
		return running
	}
	return s.Find(func(u cozystack.User) bool { return u.OnOurDisks })
}

// Describe says in a sentence what is there.
func (s Sight) Describe(rec *record.Record) string {
	var parts []string
	if !rec.Transfer.IsUpload() {
		parts = append(parts, s.Source.Describe())
	}
	for _, u := range s.Users {
		switch {
		case !u.Ours && !u.OnCopy():
		case u.Runs:
			parts = append(parts, u.String()+" is running")
		default:
			parts = append(parts, u.String()+" is halted")
		}
	}
	if s.Target() == nil {
		parts = append(parts, "no VM has this import's disks")
	}
	return "Now " + strings.Join(parts, ", and ") + "."
}

// MayRollBack refuses unless there is a source to go back to, and no copy that a rollback would leave running.
func MayRollBack(ctx context.Context, imp *execution.Import) error {
	if err := imp.ConfirmSource(ctx); err != nil {
		return err
	}
	use, err := LookAtTarget(ctx, imp)
	if err != nil {
		return err
	}
	return Sight{Use: use}.RefuseStranger(imp.Record)
}

// NoOtherImportRuns refuses a cutover beside the target of another import. Once the source was off, neither copy could be started.
func NoOtherImportRuns(ctx context.Context, imp *execution.Import) error {
	running, err := imp.Target().RunningOnOtherImports(ctx)
	if len(running) > 0 {
		return CopyRunning(running[0])
	}
	return err
}

// TargetIsWhole refuses a commit to a target of which someone has deleted or replaced a part.
func TargetIsWhole(ctx context.Context, imp *execution.Import) error {
	missing, err := imp.Target().Missing(ctx, imp.Volumes())
	if missing == "" || err != nil {
		return err
	}
	return api.Errorf(api.CodeDisksMissing, "Before the commit, someone deleted, detached or replaced %s in %s. Leave the target alone until the import has ended.", missing, imp.Record.Target.Namespace)
}

// BeliesSuccess reports whether someone has started the source, or has halted or deleted the target, since that was verified.
// A vCenter that does not answer is no reason to doubt a healthy target.
func BeliesSuccess(ctx context.Context, imp *execution.Import) (bool, error) {
	if source, _ := Glance(ctx, imp); source.Live() {
		return true, nil
	}
	if ours, _, err := imp.Target().Started(ctx); !ours || !imp.Record.StartsTarget() {
		return !ours && err == nil, err
	}
	guest, err := imp.Target().Guest(ctx)
	return guest.NotRunning != "" && err == nil, err
}

// StillImported refuses to call an ended import a success unless its source is off and its disks are in a VM. It returns that VM.
func StillImported(ctx context.Context, imp *execution.Import) (target string, err error) {
	rec, back := imp.Record, "`vmferry rollback "+text.Shell(imp.Record.ID)+"`"
	target = "VMInstance " + rec.Target.Namespace + "/" + rec.Target.Name
	// A wave asks this of hundreds of VMs, and nearly always two reads settle it.
	source, err := LookAtSource(ctx, imp)
	if err != nil {
		return "", err
	}
	if ours, _, err := imp.Target().Started(ctx); err != nil || ours && !source.Live() {
		return target, err
	}
	use, err := LookAtTarget(ctx, imp)
	if err != nil {
		return "", err
	}
	sight := Sight{source, use}
	moved := "Import " + execution.Describe(rec) + " moved this VM to " + target + ". " + sight.Describe(rec)
	switch found := sight.Target(); {
	case source.Live() && found != nil && found.Runs:
		return "", api.Errorf(api.CodeSourceChanged, "%s BOTH COPIES ARE RUNNING. Shut the source down to keep the target, or keep the source with %s.", moved, back)
	case source.Live():
		return "", api.Errorf(api.CodeSourceChanged, "%s The copy lacks what the source has written since. To import it afresh, first run %s. To keep the copy, shut the source down.", moved, back)
	case found == nil && (source.Gone || rec.Transfer.IsUpload()):
		return "", api.Errorf(api.CodeTargetUnhealthy, "%s Make a VMInstance of its VMDisks if they are still there, or restore it from a backup.", moved)
	case found == nil:
		return "", api.Errorf(api.CodeTargetUnhealthy, "%s Make a VMInstance of its VMDisks if they are still there. To go back to the source, or to import it afresh, first run %s.", moved, back)
	default:
		return found.String(), nil
	}
}
