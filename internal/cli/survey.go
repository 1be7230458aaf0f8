package cli

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/forklift"
	"github.com/vmferry/vmferry/internal/adapter/source"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/estate/assess"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/readiness"
	"github.com/vmferry/vmferry/internal/sheet/rvtools"
)

// survey is where assess and plan get their VMs from, and which of them they take.
type survey struct {
	// source has only its name, unless the flags give the whole login.
	source           source.Source
	caFile, encoding string
	filter           assess.Filter
	forceStopAfter   api.Duration
	// engine is the one that was asked for. defaultEngine is the one that a source's imports get otherwise.
	engine, defaultEngine string
	// registered is true once the source has been read from the cluster.
	registered bool
	// groupTag is a category of tags to read besides the filter's.
	groupTag string
	// imported, unless it is nil, gets the ids of the source's VMs that have moved. With skipImported they get no verdict.
	imported     map[string]bool
	skipImported bool
	// origin names the file or the vCenter, once it has been read.
	origin string
}

func (a *app) surveyFlags(cmd *cobra.Command, s *survey, sourceUsage string) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&s.source.Name, "source", "", sourceUsage)
	flags.StringVar(&s.source.URL, "url", "", "read the vCenter at this address, with no cluster")
	flags.StringVar(&s.source.User, "user", "", "vCenter user, for --url; read-only is enough")
	flags.Bool("password-stdin", false, "read that user's password from standard input")
	flags.StringVar(&s.caFile, "ca-file", "", "vCenter's CA certificate, for --url")
	flags.BoolVar(&s.source.Insecure, "insecure", false, "do not verify vCenter's certificate, for --url")
	flags.StringVar(&s.encoding, "encoding", "", "encoding of CSV files that are neither Unicode nor Windows-1252, as in windows-1251")
	flags.StringArrayVar(&s.filter.Folders, "folder", nil, "only VMs in or below this `folder`; like the next five, it is repeatable and takes * and ?")
	flags.StringArrayVar(&s.filter.Clusters, "cluster", nil, "only VMs of this vSphere `cluster`")
	flags.StringArrayVar(&s.filter.Hosts, "host", nil, "only VMs on this ESXi `host`")
	flags.StringArrayVar(&s.filter.Names, "vm", nil, "only VMs of this `name` or id")
	flags.StringArrayVar(&s.filter.Tags, "tag", nil, "only VMs with this vSphere tag, as `[CATEGORY=]TAG`")
	flags.StringArrayVar(&s.filter.VCenters, "vcenter", nil, "only VMs of this `server`, in an export of several")
	flags.StringVar((*string)(&s.forceStopAfter), "force-stop-after", "", "count on powering off, after this `duration`, guests that do not stop")
	flags.StringVar(&s.engine, "engine", "", "what will copy the disks: mover, forklift or direct (default: by the source and its cluster, if those are read)")
	choices(cmd, "engine", api.EngineMover, api.EngineForklift, api.EngineDirect)
	cmd.MarkFlagsRequiredTogether("url", "user", "password-stdin")
	cmd.MarkFlagsMutuallyExclusive("ca-file", "insecure")
	a.clusterFlags(cmd)
}

// assess reads the file, if one is given, or else the vCenter. The VMs of a source are also checked by a worker, as the imports that it is given.
func (a *app) assess(ctx context.Context, s *survey, args []string, imports importsOf) (assess.Assessment, error) {
	in := api.ImportInput{Source: "any", VM: "any", Namespace: "any", Engine: s.engine, ForceStopAfter: s.forceStopAfter}
	if failure := in.Validate(); failure != nil {
		return assess.Assessment{}, failure
	}
	estate, err := a.readEstate(ctx, s, args)
	if err != nil {
		return assess.Assessment{}, err
	}
	assessment, err := s.judge(estate, nil)
	if err != nil || !s.registered {
		return assessment, unreadable(ctx, err)
	}
	return s.judgeWithWorker(ctx, estate, assessment, imports)
}

func (s *survey) judge(estate machine.Estate, live *assess.Live) (assess.Assessment, error) {
	intent := readiness.Intent{Engine: cmp.Or(s.engine, s.defaultEngine), ForceStop: s.forceStopAfter != ""}
	options := assess.Options{Filter: s.filter, Intent: intent, Live: live}
	if s.skipImported {
		options.Moved = s.imported
	}
	return assess.Assess(estate, options)
}

func (a *app) readEstate(ctx context.Context, s *survey, args []string) (estate machine.Estate, err error) {
	switch {
	case len(args) > 0 && s.source.URL != "":
		return estate, usagef("give an export or --url, not both")
	case len(args) > 0:
		s.origin = filepath.Base(args[0])
		estate, err = rvtools.Read(ctx, args[0], rvtools.Options{Encoding: s.encoding, TagCategories: append(s.filter.Categories(), s.groupTag)})
		return estate, unreadable(ctx, err)
	case s.source.URL != "":
		err = a.completeLogin(s)
	case s.source.Name != "":
		err = a.loadSource(ctx, s)
	default:
		err = usagef("give an RVTools export, --source or --url")
	}
	if err != nil {
		return estate, err
	}
	var pool vsphere.Pool
	defer pool.Close(context.WithoutCancel(ctx))
	login := vsphere.Login{URL: s.source.URL, User: s.source.User, Password: s.source.Password, CA: s.source.CA, Insecure: s.source.Insecure}
	vcenter := pool.VCenter(ctx, s.source.Name, login)
	if _, err := vcenter.UUID(ctx); err != nil {
		return estate, err
	}
	if estate, err = vcenter.Survey(ctx); err == nil && (s.filter.Tags != nil || s.groupTag != "") {
		err = vcenter.AddTags(ctx, estate.VMs)
	}
	if len(estate.VMs) == 0 {
		estate.Notes = append(estate.Notes, "User "+login.User+" sees no VMs. Give it the Read-only role on vCenter, propagated to all below.")
	}
	return estate, err
}

// unreadable blames an error on the input, unless it came from Ctrl-C.
func unreadable(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted, so nothing was written")
	case err != nil:
		return usageError{err}
	}
	return nil
}

func (a *app) completeLogin(s *survey) (err error) {
	s.source.URL, s.source.User = sdkURL(s.source.URL), strings.TrimSpace(s.source.User)
	if s.caFile != "" {
		s.source.CA, err = readCA(s.caFile)
	}
	if err == nil {
		s.source.Password, err = a.readPassword()
	}
	if err == nil {
		login := s.source
		login.Name = "--url"
		err = login.Validate()
	}
	if err != nil {
		return usageError{err}
	}
	s.origin = strings.TrimSuffix(strings.TrimPrefix(s.source.URL, "https://"), "/sdk")
	return nil
}

func (a *app) loadSource(ctx context.Context, s *survey) error {
	if failure := api.ValidateSourceName(s.source.Name); failure != nil {
		return failure
	}
	s.origin = "source " + s.source.Name
	return a.withSources(func(store source.Store) (err error) {
		if s.source, err = store.Get(ctx, s.source.Name); err != nil {
			return err
		}
		// This guess stands only if no worker says which it is.
		switch s.registered = true; {
		case s.source.VDDKImage == "":
			s.defaultEngine = api.EngineDirect
		case lacksForklift(ctx, store):
			s.defaultEngine = api.EngineMover
		}
		if s.imported != nil {
			err = s.readImported(ctx, record.Store(store))
		}
		return cmp.Or(s.source.Validate(), err)
	})
}

// lacksForklift is false if the kubeconfig may not look, since the rules for Forklift are the stricter.
func lacksForklift(ctx context.Context, store source.Store) bool {
	coded, ok := errors.AsType[*api.Error](forklift.Client{Kube: store.Kube, Namespace: store.Namespace}.CheckInstalled(ctx))
	return ok && coded.Code == api.CodeForkliftNotInstalled
}

func (s *survey) readImported(ctx context.Context, store record.Store) error {
	records, err := store.OfSource(ctx, s.source.Name)
	for _, rec := range records {
		if rec.Active == api.SideTarget {
			s.imported[rec.VM.ID] = true
		}
	}
	return err
}
