package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
)

// play imports the VM, and then does one more thing that users do, each time following vmferry's advice to the end.
func (m *meddler) play() {
	m.followAdvice(m.auto(m.flags...))
	var next []string
	m.locked(func() {
		if m.random.IntN(2) == 0 {
			m.interfere()
		}
		again := m.auto(append([]string{"--name", fmt.Sprint("again-", len(m.diary))}, m.flags...)...)
		next = [][]string{{"rollback", m.id}, {"rollback", m.id}, {"recover", m.id}, again}[m.random.IntN(4)]
	})
	m.followAdvice(next)
	m.locked(func() { m.left = 0 })
	m.frozen.Wait()
	m.followAdvice(nil)
}

func (m *meddler) locked(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

// followAdvice runs a command, and then whatever the messages advise, until nothing is open and nothing is asked for.
func (m *meddler) followAdvice(command []string) {
	const mostRounds = 25
	for range mostRounds {
		status := m.outcomeOf(command)
		var settled bool
		m.locked(func() {
			m.note("status %s %s %v %s", status.Phase, status.Message, status.Error, status.WaitingFor)
			m.judgeStatus(status)
			command, settled = m.advice(status)
		})
		if settled {
			m.counts.add("ends " + string(status.Phase))
			return
		}
	}
	require.Fail(m.t, "following the advice leads nowhere")
}

// outcomeOf runs a command, if there is one. It returns its refusal, or else the status once that has ended or waits for a person.
func (m *meddler) outcomeOf(command []string) (status api.ImportStatus) {
	if command != nil {
		m.locked(func() { m.note("vmferry %s", strings.Join(command, " ")) })
		if command[0] != "import" {
			command = append(command, "--yes")
		}
		if command[0] != "approve" {
			command = append(command, "--detach")
		}
		o := m.vmferry(append(command, "-o", "json")...)
		if json.Unmarshal([]byte(o.stdout), &status) == nil && status.Error != nil && o.exit != 0 {
			return status
		}
	}
	// A held import needs a moment to see that its cause has gone.
	patient := time.Now().Add(5 * time.Second)
	eventually(m.t, func() error {
		run, err := m.starter.Find(m.t.Context(), m.id)
		if err == nil {
			status, err = m.starter.Status(m.t.Context(), run)
		}
		needsPerson := status.Phase == api.PhaseNeedsAttention || status.WaitingFor == "approval of the cutover"
		if err != nil || status.Phase.Ended() || needsPerson && time.Now().After(patient) {
			return err
		}
		return fmt.Errorf("the import is at %s, waiting for %s", status.Phase, status.WaitingFor)
	})
	return status
}

var advisedCommand = regexp.MustCompile("`vmferry (recover|rollback)[^`]*?( --keep \\w+)?`")

// advice picks one of the things that a status tells a person to do. It does it, if that is done by hand, or else returns the command.
func (m *meddler) advice(status api.ImportStatus) (command []string, settled bool) {
	if status.WaitingFor == "approval of the cutover" {
		return []string{"approve", m.id}, false
	}
	if status.Error == nil {
		return nil, status.Phase.Ended()
	}
	message := strings.ToLower(status.Error.Message)
	var choices []func() []string
	offer := func(words string, choice func() []string) {
		if strings.Contains(message, words) {
			choices = append(choices, choice)
		}
	}
	byHand := func(act func()) func() []string { return func() []string { act(); return nil } }
	run := func(args ...string) func() []string { return func() []string { return args } }
	// A refusal has changed nothing, so its command is run again once the way is clear.
	retrying := func(act func()) func() []string {
		return func() []string {
			if act(); status.Phase == api.PhaseNeedsAttention {
				return nil
			}
			return []string{"recover", m.id}
		}
	}
	offer("shut the source down", retrying(m.stopSource))
	offer("yourself first", retrying(m.haltTarget))
	offer("terminate this", func() []string { m.terminate(); return []string{"recover", m.id} })
	offer("restore the latest record", byHand(func() { m.try("restores the latest record", m.restoreRecord(m.latestBackup())) }))
	if !status.Phase.Ended() {
		offer("with rollback", run("rollback", m.id))
		offer("use rollback", run("rollback", m.id))
		offer("with accept", run("accept", m.id))
	}
	if !strings.Contains(message, "terminate this") {
		for _, found := range advisedCommand.FindAllStringSubmatch(status.Error.Message, -1) {
			choices = append(choices, run(append([]string{found[1], m.id}, strings.Fields(found[2])...)...))
		}
	}
	if choices == nil {
		return nil, status.Phase.Ended()
	}
	m.counts.add("follows the advice of " + string(status.Error.Code))
	command = choices[m.random.IntN(len(choices))]()
	m.vouched = m.vouched || len(command) > 0 && (command[0] == "accept" || command[len(command)-1] == "target")
	return command, false
}
