package wavesheet_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/sheet/wavesheet"
	"github.com/vmferry/vmferry/internal/testkit/sampleestate"
)

func read(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "apps.csv")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	rows, notes, err := wavesheet.Read(t.Context(), path, "")
	var out string
	for _, r := range rows {
		out += fmt.Sprint([]any{r.VM, r.ID, r.App, r.Tier, r.Wave, r.After})
	}
	return fmt.Sprint(out, notes, err)
}

func TestTheUsualNamesOfColumns(t *testing.T) {
	for _, saved := range []string{
		"VM,App,Tier,Wave,Depends on\ndb,crm,db,1,a; b\nsolo\n",
		"wave_name,app_name,server_name,server_fqdn,server_tier,dependencies\n1,crm,db,db.example.com,db,a;b;\n,,solo,,,\n",
		"\ufeffCutover plan\r\n\r\nvmname;Application;Start order;Migration wave;After\r\ndb;crm;db;1;\"a;b\"\r\nsolo;n/a;-;;\r\n",
	} {
		assert.Contains(t, read(t, saved), "[db  crm db 1 [a b]][solo     []]", saved)
	}
	assert.Regexp(t, `^\[db vm-7 crm`, read(t, "Name,VM ID,App\ndb,vm-7,crm\n"))
	assert.Regexp(t, `^\[vm-7 vm-7 crm`, read(t, "VM ID,App\nvm-7,crm\n"))
}

func TestNetworksStorageClassAndChecks(t *testing.T) {
	path := filepath.Join(t.TempDir(), "apps.csv")
	saved := "VM,Target network,StorageClass,Checks\na,VM Network = lan; x=y=none;,fast,\"tcp:22, http:80/up; agent\"\nb,dmz,n/a,none\n"
	require.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
	rows, _, err := wavesheet.Read(t.Context(), path, "")
	require.NoError(t, err)
	assert.Equal(t, "{map[VM Network:lan x=y:none]  fast [tcp:22 http:80/up agent] []} {map[] dmz  [none] []}", fmt.Sprint(rows[0].Choices, rows[1].Choices))

	assert.Contains(t, read(t, "VM,Networks\na,lan; dmz\n"), `row 2: the networks have "lan": write each as FROM=TO`)
	assert.Contains(t, read(t, "VM,Networks\na,A=lan; A=dmz\n"), `row 2: network "A" is mapped twice`)
	assert.Contains(t, read(t, "VM,Network\na,VM Network\n"), "not read: Network")
}

func TestWhatIsNotUsedIsNoted(t *testing.T) {
	assert.Regexp(t, "not read: Anwendung, Owner.*no App column", read(t, "VM,Anwendung,Owner\na,crm,desk\n"))
	assert.Contains(t, read(t, "VM,App,Tier\na,crm,db\nb,,web\n"), "row 3 has a tier and no app")
	assert.Regexp(t, "row 3 was skipped: it names no VM.*row 4 was skipped: it is a sum", read(t, "VM,App,Tier\na,crm,1\n,crm,2\nTotal,,3\n"))
	assert.Contains(t, read(t, "VM,App\n"), "has no VMs below its header")
}

func TestTheSheetIsFoundAmongOthers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "book.xlsx")
	book := sampleestate.Export{"About": {{"Draft"}}, "Owners": {{"Name", "Phone"}, {"desk", "1"}}, "Waves": {{"VM", "App"}, {"db", "crm"}}}
	require.NoError(t, book.WriteWorkbook(path))
	rows, _, err := wavesheet.Read(t.Context(), path, "")
	require.NoError(t, err)
	assert.Equal(t, path+", sheet Waves, row 2", rows[0].Where)

	book["Waves (old)"] = book["Waves"]
	require.NoError(t, book.WriteWorkbook(path))
	_, _, err = wavesheet.Read(t.Context(), path, "")
	require.ErrorContains(t, err, "could be the wave sheet")
}
