package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/forklift"
	"github.com/vmferry/vmferry/internal/adapter/source"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/view/text"
)

func (a *app) sourceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "source", Short: "Add, list and remove vCenters, and map their networks and datastores", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	a.clusterFlags(cmd)
	list := &cobra.Command{
		Use: "list", Short: "List the sources", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withSources(func(store source.Store) error { return a.listSources(cmd.Context(), store) })
		},
	}
	a.outputFlag(list)
	var force bool
	remove := &cobra.Command{
		Use: "remove NAME", Short: "Remove a source and its Forklift providers", Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if failure := api.ValidateSourceName(args[0]); failure != nil {
				return failure
			}
			return a.withSources(func(store source.Store) error { return a.removeSource(cmd.Context(), store, args[0], force) })
		},
	}
	remove.Flags().BoolVar(&force, "force", false, "remove it even if its imports could still be rolled back")
	cmd.AddCommand(a.sourceAddCommand(), a.sourceMapCommand(), list, remove)
	return cmd
}

func (a *app) sourceAddCommand() *cobra.Command {
	var s source.Source
	var caFile string
	var hostAddresses []string
	var mapped mapFlags
	var fromStdin, noVerify bool
	cmd := &cobra.Command{
		Use: "add NAME --url URL --user USER --password-stdin (--ca-file FILE | --insecure)", Short: "Add a vCenter, or replace its settings",
		Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		Example: `  vmferry source add prod --url vcenter.example.com --user ferry@vsphere.local \
    --password-stdin --ca-file ca.pem --vddk-image registry.example.com/vddk:8 < password.txt`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if failure := api.ValidateSourceName(args[0]); failure != nil {
				return failure
			}
			s.Name, s.URL, s.User, s.VDDKImage = args[0], sdkURL(s.URL), strings.TrimSpace(s.User), strings.TrimSpace(s.VDDKImage)
			s.HostAddresses = strings.Join(hostAddresses, ",")
			if caFile != "" {
				if s.CA, err = readCA(caFile); err != nil {
					return usageError{err}
				}
			}
			changes, err := mapped.read(cmd.Context())
			if err != nil {
				return err
			}
			a.sayNotes(changes.notes)
			if s.Password, err = a.readPassword(); err != nil {
				return usageError{err}
			}
			if err := withoutNone(s).Validate(); err != nil {
				return usageError{err}
			}
			return a.withSources(func(store source.Store) error { return a.addSource(cmd.Context(), store, s, changes, !noVerify) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&s.URL, "url", "", "address of vCenter")
	flags.StringVar(&s.User, "user", "", "vCenter user")
	flags.BoolVar(&fromStdin, "password-stdin", false, "read the password from standard input")
	flags.StringVar(&caFile, "ca-file", "", "vCenter's CA certificate")
	flags.BoolVar(&s.Insecure, "insecure", false, "do not verify vCenter's certificate")
	flags.StringVar(&s.VDDKImage, "vddk-image", "", "container image with OpenVDDK or VMware's VDDK, for the mover and Forklift; without one, imports are cold, by the direct engine; none removes it")
	flags.StringVar(&s.BandwidthLimit, "bandwidth-limit", "", "`rate` of all the movers together, and of the direct engine in each worker, as in 50MiB/s or 400Mbit/s, or none")
	flags.StringArrayVar(&hostAddresses, "host-address", nil, "where the direct engine and the mover reach an ESXi host, as `HOST=ADDRESS[:PORT]`, or none; repeatable")
	flags.IntVar(&s.MaxDisksPerHost, "max-disks-per-host", 0, fmt.Sprintf("disks copied at once from one ESXi host, by all imports (default %d)", api.DefaultMaxDisksPerHost))
	flags.IntVar(&s.MaxDisksPerDatastore, "max-disks-per-datastore", 0, fmt.Sprintf("the same for one datastore (default %d)", api.DefaultMaxDisksPerDatastore))
	mapped.register(flags)
	flags.BoolVar(&noVerify, "no-verify", false, "save the source without trying to log in")
	markRequired(cmd, "url", "user", "password-stdin")
	cmd.MarkFlagsOneRequired("ca-file", "insecure")
	cmd.MarkFlagsMutuallyExclusive("ca-file", "insecure")
	return cmd
}

// withoutNone drops the settings that were given as "none", which is how one that was saved earlier is removed.
func withoutNone(s source.Source) source.Source {
	for _, setting := range []*string{&s.VDDKImage, &s.BandwidthLimit, &s.HostAddresses} {
		if strings.EqualFold(*setting, "none") {
			*setting = ""
		}
	}
	return s
}

func (a *app) addSource(ctx context.Context, store source.Store, s source.Source, changes mapChanges, verify bool) error {
	existing, err := store.List(ctx)
	if err != nil {
		return err
	}
	did := "added"
	if at := slices.IndexFunc(existing, func(old source.Source) bool { return old.Name == s.Name }); at >= 0 {
		// A new password is the usual reason to add a source again, and should not cost it its image, its limits or its maps.
		did, s.VDDKImage = "updated", cmp.Or(s.VDDKImage, existing[at].VDDKImage)
		s.MaxDisksPerHost = cmp.Or(s.MaxDisksPerHost, max(existing[at].MaxDisksPerHost, 0))
		s.MaxDisksPerDatastore = cmp.Or(s.MaxDisksPerDatastore, max(existing[at].MaxDisksPerDatastore, 0))
		s.BandwidthLimit, s.HostAddresses = cmp.Or(s.BandwidthLimit, existing[at].BandwidthLimit), cmp.Or(s.HostAddresses, existing[at].HostAddresses)
		s.KeepMaps(existing[at])
		if existing[at].URL != s.URL {
			if err := checkUnused(ctx, store, s.Name); err != nil {
				return err
			}
		}
	}
	if err := changes.applyTo(&s); err != nil {
		return err
	}
	if verify {
		var pool vsphere.Pool
		defer pool.Close(ctx)
		_, err := pool.VCenter(ctx, s.Name, vsphere.Login{URL: s.URL, User: s.User, Password: s.Password, CA: s.CA, Insecure: s.Insecure}).UUID(ctx)
		if _, unreachable := errors.AsType[*vsphere.UnreachableError](err); unreachable && ctx.Err() == nil {
			a.say("Warning: the login was not checked, because %v. Only the worker and the cluster need to reach it.", err)
		} else if err != nil {
			return fmt.Errorf("%w Nothing was saved", err)
		}
	}
	s = withoutNone(s)
	if err := store.Put(ctx, s); err != nil {
		return err
	}
	if s.VDDKImage == "" {
		a.say("Without --vddk-image, this source's VMs are imported cold, by the direct engine. For warm imports, give an image with OpenVDDK or VMware's VDDK.")
	}
	if len(s.Networks) == 0 {
		a.warnOfMaps(s)
	}
	return a.print("Source " + s.Name + " " + did + ".")
}

// checkUnused protects open imports, which need their source to power a VM back on.
func checkUnused(ctx context.Context, store source.Store, name string) error {
	records, err := record.Store(store).OfSource(ctx, name)
	var open []string
	for _, rec := range records {
		if rec.Holder != nil {
			open = append(open, rec.ID)
		}
	}
	if open != nil {
		return api.Errorf(api.CodeImportInProgress, "Source %q is in use by %s. Let that end, or cancel or recover it, first.", name, strings.Join(open, ", "))
	}
	return err
}

// checkNoWayBack protects imports whose source VMs are still there, since a rollback needs their vCenter.
func checkNoWayBack(ctx context.Context, store source.Store, name string) error {
	const mostNamed = 5
	records, err := record.Store(store).OfSource(ctx, name)
	var ids []string
	for _, rec := range records {
		if rec.Imported() && !rec.Retirement.Destroyed() {
			ids = append(ids, rec.ID)
		}
	}
	if ids == nil {
		return err
	}
	slices.Sort(ids)
	named := strings.Join(ids[:min(len(ids), mostNamed)], ", ")
	if len(ids) > mostNamed {
		named += fmt.Sprintf(" and %d more", len(ids)-mostNamed)
	}
	return api.Errorf(api.CodeRefused, "Without source %q, %s could not be rolled back (%s), and nothing would notice both copies running. "+
		"Destroy the source VMs with `vmferry retire --destroy`, or add --force.", name, text.Count(len(ids), "import"), named)
}

func (a *app) removeSource(ctx context.Context, store source.Store, name string, force bool) error {
	if _, err := store.Get(ctx, name); err != nil {
		return err
	}
	if err := checkUnused(ctx, store, name); err != nil {
		return err
	}
	if !force {
		if err := checkNoWayBack(ctx, store, name); err != nil {
			return err
		}
	}
	if err := forklift.Client(store).DeleteProviders(ctx, name); err != nil {
		return err
	}
	if err := store.Delete(ctx, name); err != nil {
		return err
	}
	return a.print("Source " + name + " removed. Its records are kept; a rollback needs the source added again.")
}

func (a *app) listSources(ctx context.Context, store source.Store) error {
	sources, err := store.List(ctx)
	if err != nil {
		return err
	}
	for _, s := range sources {
		if _, err := s.Maps(); err != nil {
			a.say("Warning: %v", err)
		}
	}
	if a.json() {
		return a.printJSON(sourcesDocument{sources})
	}
	rows := [][]string{{"NAME", "URL", "USER", "TLS", "DISKS PER HOST", "PER DATASTORE", "BANDWIDTH", "VDDK IMAGE"}}
	for _, s := range sources {
		tls := "verified"
		if s.Insecure {
			tls = "insecure"
		}
		rows = append(rows, []string{s.Name, s.URL, s.User, tls,
			fmt.Sprint(cmp.Or(s.MaxDisksPerHost, api.DefaultMaxDisksPerHost)), fmt.Sprint(cmp.Or(s.MaxDisksPerDatastore, api.DefaultMaxDisksPerDatastore)),
			cmp.Or(s.BandwidthLimit, "-"), cmp.Or(s.VDDKImage, "-")})
	}
	if entries := mapRows(sources...); len(entries) > 1 {
		return errors.Join(a.printTable(rows), a.print(""), a.printTable(entries))
	}
	return a.printTable(rows)
}
