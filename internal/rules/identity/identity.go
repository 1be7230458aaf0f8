// Package identity decides whether a VM or a vCenter is the one that was meant.
package identity

import (
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

var (
	// punctuation is that of the usual form, of Windows' braces, and of a .vmx file's pairs of digits.
	punctuation = strings.NewReplacer("-", "", " ", "", "{", "", "}", "")
	uuidDigits  = regexp.MustCompile(`^[0-9a-f]{32}$`)
	ipAddress   = regexp.MustCompile(`^[0-9.]+$|:`)
	loopback    = regexp.MustCompile(`^(localhost|127\.[0-9.]+|::1)$`)
)

// UUID returns text in the form that vSphere's API has, or "" if it is no UUID.
func UUID(text string) string {
	d := punctuation.Replace(strings.ToLower(strings.TrimSpace(text)))
	if !uuidDigits.MatchString(d) {
		return ""
	}
	return strings.Join([]string{d[:8], d[8:12], d[12:16], d[16:20], d[20:]}, "-")
}

// HasUUID takes either of a VM's UUIDs, since exports do not agree on which is "the" UUID.
func HasUUID(vm machine.VM, uuid string) bool {
	uuid = UUID(uuid)
	return uuid != "" && (uuid == UUID(vm.InstanceUUID) || uuid == UUID(vm.BIOSUUID))
}

// sameName passes over what spreadsheets and editors do to a name.
func sameName(a, b string) bool {
	tidy := func(name string) string { return strings.Join(strings.Fields(norm.NFC.String(name)), " ") }
	return strings.EqualFold(tidy(a), tidy(b))
}

// CheckVM refuses a VM that is not the expected one. One that has only been renamed is refused too, with a code of its own:
// a restore from backup leaves the old VM under a new name, and gives its name to the server that is now in service.
func CheckVM(want api.ExpectedVM, vm machine.VM) *api.Error {
	const advice = "The wave may have been planned from another vCenter, or from an old export: plan it again from this source."
	confirmed := HasUUID(vm, want.UUID)
	// An inaccessible VM shows no UUID, and an older record only one of the two.
	canTell := vm.InstanceUUID != "" && vm.BIOSUUID != ""
	switch {
	case want.UUID != "" && !confirmed && canTell:
		return api.Errorf(api.CodeVMMismatch, "%s is %.80q with UUID %s, and the wave expects %s with UUID %s. %s",
			vm.ID, vm.Name, vm.InstanceUUID, describe(want), UUID(want.UUID), advice)
	case want.Name == "" || sameName(want.Name, vm.Name):
		return nil
	case confirmed:
		return api.Errorf(api.CodeVMRenamed, "It has been renamed from %.80q to %.80q. If it is still the server that is meant, put the new name in its expect.name.", want.Name, vm.Name)
	}
	return api.Errorf(api.CodeVMMismatch, "%s is %.80q, and the wave expects %.80q. %s If it was only renamed, correct its expect.name.", vm.ID, vm.Name, want.Name, advice)
}

func describe(want api.ExpectedVM) string {
	if want.Name == "" {
		return "the VM"
	}
	return fmt.Sprintf("%.80q", want.Name)
}

// CheckUnchanged refuses a VM whose id has come to mean another since it was first read.
func CheckUnchanged(was, now machine.VM) *api.Error {
	if was.InstanceUUID == "" || now.InstanceUUID == "" || was.InstanceUUID == now.InstanceUUID {
		return nil
	}
	return api.Errorf(api.CodeVMMismatch, "%s was %.80q with UUID %s when the import began, and is now %.80q with UUID %s. If that is the VM that is meant, import it anew.",
		now.ID, was.Name, was.InstanceUUID, now.Name, now.InstanceUUID)
}

// CheckVCenter refuses a source that is another vCenter than the expected one.
// One vCenter has many addresses, so they count only if neither its own UUID nor those of all the VMs are there to go by.
func CheckVCenter(want, is api.ExpectedVCenter, source string, everyVMHasUUID bool) *api.Error {
	switch {
	case want.UUID != "" && UUID(want.UUID) != UUID(is.UUID):
		return api.Errorf(api.CodeVMMismatch, "The wave was planned for the vCenter with UUID %s, and source %q is %s with UUID %s, where its ids mean other VMs. Name the right source, or plan again from this one.",
			UUID(want.UUID), source, is.Server, is.UUID)
	case want.UUID == "" && !everyVMHasUUID && otherServer(want.Server, is.Server):
		return api.Errorf(api.CodeVMMismatch, "The wave was planned for vCenter %s, and source %q is %s. Name the right source; or if both are one vCenter, correct vcenter.server.",
			want.Server, source, is.Server)
	}
	return nil
}

// otherServer is false where it cannot tell: of a name and an address, of a short name and its long form, and of a tunnel.
func otherServer(a, b string) bool {
	a, b = strings.ToLower(strings.Trim(a, ". ")), strings.ToLower(strings.Trim(b, ". "))
	if a == "" || b == "" || loopback.MatchString(a) || loopback.MatchString(b) || ipAddress.MatchString(a) != ipAddress.MatchString(b) {
		return false
	}
	return !strings.HasPrefix(a+".", b+".") && !strings.HasPrefix(b+".", a+".")
}
