package identity_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/identity"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

const (
	instance = "5003a1b2-0c4d-4e5f-8a6b-7c8d9e0f1a2b"
	bios     = "4203a1b2-0c4d-4e5f-8a6b-7c8d9e0f1a2b"
	other    = "50ffffff-0c4d-4e5f-8a6b-7c8d9e0f1a2b"
)

func codeOf(refusal *api.Error) api.Code {
	if refusal == nil {
		return ""
	}
	return refusal.Code
}

func TestWhichVMIsTheExpectedOne(t *testing.T) {
	vm := machine.VM{Entry: machine.Entry{ID: "vm-98", Name: "Büro db"}, InstanceUUID: instance, BIOSUUID: bios}
	for want, code := range map[api.ExpectedVM]api.Code{
		{}:                                "",
		{Name: "bu\u0308ro  DB "}:         "",
		{Name: "Büro db", UUID: instance}: "",
		{UUID: "42 03 A1 B2 0c 4d 4e 5f-8a 6b 7c 8d 9e 0f 1a 2b"}: "",
		{UUID: "{" + bios + "}"}:                                  "",
		{Name: "web"}:                                             api.CodeVMMismatch,
		{Name: "Büro db", UUID: other}:                            api.CodeVMMismatch,
		{Name: "web", UUID: instance}:                             api.CodeVMRenamed,
	} {
		assert.Equal(t, code, codeOf(identity.CheckVM(want, vm)), want)
	}
	vm.BIOSUUID = ""
	assert.Nil(t, identity.CheckVM(api.ExpectedVM{Name: vm.Name, UUID: bios}, vm), "an older record has no BIOS UUID")
}

func TestWhichVCenterIsTheExpectedOne(t *testing.T) {
	for _, c := range []struct {
		want           api.ExpectedVCenter
		server         string
		uuids, refused bool
	}{
		{want: api.ExpectedVCenter{}, server: "vc.example.com"},
		{want: api.ExpectedVCenter{UUID: instance, Server: "alias.example.com"}, server: "vc.example.com"},
		{want: api.ExpectedVCenter{UUID: other, Server: "vc.example.com"}, server: "vc.example.com", uuids: true, refused: true},
		{want: api.ExpectedVCenter{Server: "vc2.example.com"}, server: "vc.example.com", refused: true},
		{want: api.ExpectedVCenter{Server: "vc.dr.example.com"}, server: "vc.example.com", refused: true},
		{want: api.ExpectedVCenter{Server: "192.0.2.1"}, server: "192.0.2.10", refused: true},
		{want: api.ExpectedVCenter{Server: "vc2.example.com"}, server: "vc.example.com", uuids: true},
		{want: api.ExpectedVCenter{Server: "VC"}, server: "vc.example.com"},
		{want: api.ExpectedVCenter{Server: "vc.example.com"}, server: "192.0.2.1"},
		{want: api.ExpectedVCenter{Server: "vc.example.com"}, server: "localhost"},
	} {
		refusal := identity.CheckVCenter(c.want, api.ExpectedVCenter{UUID: instance, Server: c.server}, "prod", c.uuids)
		assert.Equal(t, c.refused, refusal != nil, "%+v", c)
	}
}
