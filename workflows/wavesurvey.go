package workflows

import (
	"cmp"
	"encoding/json"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/naming"
	"github.com/vmferry/vmferry/internal/wave/schedule"
	"github.com/vmferry/vmferry/internal/wave/wavefile"
)

var stepSurvey = step{do.Survey, "Find and check every VM", "", watching, api.CodeStepFailed}

// surveyed is a wave with the VMs that it is to work on.
type surveyed struct {
	activities.Surveyed
	doc      api.Wave
	members  []wavefile.Member
	loads    []schedule.VM
	settings schedule.Settings
}

// surveyWave returns the problems of the document, or else what vCenter and the cluster say of it.
func surveyWave(ctx workflow.Context, w definitions, input json.RawMessage) (s surveyed, problems []api.Problem, failure *api.Error) {
	//workflowcheck:ignore it only reads its argument and the rules of time zones: see docs/upgrading.md
	file, problems := wavefile.Read(input)
	if s.doc = file.Wave; problems != nil {
		return s, problems, nil
	}
	if failure := execute(ctx, w.Timing, stepSurvey, s.doc, &s.Surveyed); failure != nil {
		return s, nil, failure
	}
	//workflowcheck:ignore copying a map gives the same map in any order
	all := wavefile.Members(s.doc)
	for _, vm := range s.VMs {
		s.members, s.loads = append(s.members, all[vm.Member]), append(s.loads, vm.Load)
	}
	//workflowcheck:ignore it only reads the rules of time zones: see docs/upgrading.md
	s.settings = wavefile.Settings(s.doc, s.Limits, s.Samples)
	return s, s.Problems, nil
}

// checkWave is the CheckWave workflow.
func (w definitions) checkWave(ctx workflow.Context, input json.RawMessage) (api.WaveCheck, error) {
	s, problems, failure := surveyWave(ctx, w, input)
	if failure != nil {
		problems = append(problems, api.Problem{Path: "source", Code: failure.Code, Message: failure.Message})
	}
	for i, vm := range s.VMs {
		if vm.Problem != nil {
			problems = append(problems, api.Problem{Path: s.members[i].Path, Code: vm.Problem.Code, Message: s.members[i].Input.VM + ": " + vm.Problem.Message})
		}
	}
	forecasts, unfit := wavefile.Forecast(s.doc, s.members, s.loads, s.settings, workflow.Now(ctx))
	return api.WaveCheck{
		Problems: append(append([]api.Problem{}, problems...), unfit...), Imported: s.Imported, Forecasts: forecasts, DiskMiBPerSecond: s.settings.DiskRate / (1 << 20),
	}, nil
}

// survey refuses a wave that is wrong as a whole. A VM whose preflight would fail now is only
// warned of, since its turn may be weeks away.
func (v *wave) survey(ctx workflow.Context, input json.RawMessage) *api.Error {
	s, problems, failure := surveyWave(ctx, definitions{Timing: v.timing}, input)
	// Its webhooks are told of a refusal too, since a scheduled wave has nobody watching.
	if problems == nil || s.VMs != nil {
		v.doc = s.doc
	}
	if failure = cmp.Or(failure, wavefile.Refusal(problems)); failure != nil {
		return failure
	}
	v.paused, v.calendar = s.doc.Paused, s.settings.Calendar
	v.scheduler = schedule.New(wavefile.Groups(s.doc, s.members, s.loads), s.settings)
	v.status.Imports = make([]api.ImportStatus, len(s.members))
	for index, places := range wavefile.Split(s.members) {
		g := &waveGroup{index: index}
		for _, i := range places {
			m := &waveImport{Member: s.members[i], index: i, group: g, entry: &v.status.Imports[i]}
			g.imports, v.imports = append(g.imports, m), append(v.imports, m)
			v.enlist(ctx, m, s.VMs[i])
		}
		v.formApp(ctx, g)
		v.groups = append(v.groups, g)
	}
	v.news.pace(v)
	v.holdIfLate(ctx)
	return nil
}

func (v *wave) enlist(ctx workflow.Context, m *waveImport, vm activities.SurveyedVM) {
	*m.entry = api.ImportStatus{
		Phase: api.PhasePending, App: m.App, Source: vm.VM.Source, Target: api.Target{Namespace: m.Input.Namespace, Name: cmp.Or(m.Input.Name, vm.VM.Name)},
	}
	switch {
	case vm.VM.Source.ID == "":
		m.entry.Source = api.Source{Name: m.Input.VM, VCenter: v.doc.Source}
		v.giveUp(ctx, m, api.PhaseFailed, vm.Problem)
	case vm.Done != nil:
		*m.entry = m.entry.Following(*vm.Done)
		m.entry.ID, m.ended = vm.Done.ID, true
		v.scheduler.End(m.index, true)
	default:
		m.entry.ID, m.standing.VM, m.needsApproval = api.ImportID(v.doc.Source, vm.VM.Source.ID), vm.VM, vm.Load.Running
		if vm.Problem != nil {
			m.entry.Warnings = []string{"It would be refused now. " + vm.Problem.Error()}
			if vm.Problem.Code == api.CodeImportInProgress {
				m.rival = vm.Problem.Message
			}
		}
		// The document has been checked, and a time that has passed is no error.
		m.approval, _ = standingApproval(ctx, m.Input.Cutover, "the wave")
	}
}

// formApp counts only the members that have yet to move. The record's name is new for each run of the wave.
func (v *wave) formApp(ctx workflow.Context, g *waveGroup) {
	info, size := workflow.GetInfo(ctx), 0
	for _, m := range g.imports {
		if !m.ended {
			size++
		}
	}
	for _, m := range g.imports {
		if m.App != "" {
			//workflowcheck:ignore SHA-256 gives the same result whichever code the processor runs
			name := "app-" + naming.Hash(20, info.Namespace, info.WorkflowExecution.ID, info.FirstRunID, m.App)
			m.standing.App = &activities.Membership{Record: name, Name: m.App, Wave: v.doc.Name, Tier: m.Tier, Size: size, Hooks: wavefile.AppOf(v.doc, m.App).Hooks}
		}
	}
}

// news keeps the entries of the working imports fresh, for the Web UI and the query, within a budget of events.
type news struct {
	asked workflow.Future
	// every doubles after each allowance of times, so that no wave, however slow, overspends.
	every            time.Duration
	times, allowance int
}

// eventsPerVM and eventsPerNews are the most that each costs, and historyBudget is what a wave aims to stay under.
const (
	eventsPerVM   = 18
	eventsPerNews = 6
	historyBudget = 11_000
)

func (n *news) pace(v *wave) {
	var busy time.Duration
	lanes := time.Duration(min(cmp.Or(v.doc.MaxConcurrent, api.DefaultMaxConcurrent), len(v.imports)))
	for _, m := range v.imports {
		e := v.scheduler.Estimate(m.group.index)
		busy += (e.Precopy + e.Downtime) / lanes
	}
	n.allowance = (historyBudget - eventsPerVM*len(v.imports)) / eventsPerNews / 3
	n.every = max(v.timing.Progress, busy/time.Duration(n.allowance))
}

var stepNews = step{do.WaitForNews, "Follow the working imports", "", watching, api.CodeStepFailed}

func (v *wave) askForNews(ctx workflow.Context) {
	const bytesPerDoubling, mostDoublings = 2 << 20, 12
	if v.news.asked != nil || v.status.Totals.Working+v.status.Totals.NeedsAttention == 0 {
		return
	}
	doublings := max(v.news.times/v.news.allowance, workflow.GetInfo(ctx).GetCurrentHistorySize()/bytesPerDoubling-1)
	v.news.times++
	v.news.asked = begin(ctx, v.timing, stepNews, activities.NewsInput{Source: v.doc.Source, Every: min(v.news.every, 24*time.Hour) << min(doublings, mostDoublings)})
}
