package wave

import (
	"encoding/json"
	"slices"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/workflows/inbox"
)

// scope is what a decision is about.
type scope struct {
	api.Decision
	whole   bool
	imports []*waveImport
	// groups are those of the imports. A decision other than an approval binds a VM's whole app.
	groups []*group
}

func (v *wave) scopeOf(name string, payload json.RawMessage) (s scope, refusal *api.Error) {
	s.Decision, refusal = inbox.Read[api.Decision](payload)
	if refusal != nil {
		return s, refusal
	}
	var given struct{ App, VM *string }
	//workflowcheck:ignore encoding/json only caches what it learns of types
	_ = json.Unmarshal(payload, &given) // it has just been read
	s.whole = s.App == "" && s.VM == ""
	switch {
	case s.whole && (given.App != nil || given.VM != nil):
		return s, api.Errorf(api.CodeInvalidInput, "app or vm is empty. Name one, or leave it out to mean the whole wave.")
	case name != api.SignalCutover && (s.Expires != "" || s.At != "" && name != api.SignalDefer):
		return s, api.Errorf(api.CodeInvalidInput, "Only cutover takes at and expires, and defer takes at.")
	case v.scheduler == nil || v.status.Phase.Ended():
		return s, api.Errorf(api.CodeRefused, "It is too late: the wave has ended.")
	}
	refusal = s.pick(v.imports)
	return s, refusal
}

// pick fills in the imports and groups that the decision names.
func (s *scope) pick(imports []*waveImport) *api.Error {
	for _, m := range imports {
		if s.whole || s.App != "" && m.App == s.App || s.VM != "" && (m.entry.ID == s.VM || m.entry.Source.Is(s.VM)) {
			s.imports = append(s.imports, m)
			if !slices.Contains(s.groups, m.group) {
				s.groups = append(s.groups, m.group)
			}
		}
	}
	switch {
	case s.App != "" && s.imports == nil:
		return api.Errorf(api.CodeImportNotFound, "The wave has no app %.80q. Its status lists those that it has.", s.App)
	case s.VM != "" && s.imports == nil:
		return api.Errorf(api.CodeImportNotFound, "The wave has no VM %.80q. Its status lists those that it has.", s.VM)
	case s.VM != "" && len(s.imports) > 1:
		return api.Errorf(api.CodeVMAmbiguous, "The wave has %d VMs named %.80q. Name one by its id, such as %s.", len(s.imports), s.VM, s.imports[0].entry.Source.ID)
	}
	return nil
}

func (s scope) subject() string {
	switch {
	case s.whole:
		return "The wave"
	case s.App != "":
		return "App " + s.App
	}
	return s.imports[0].entry.Source.Name
}
