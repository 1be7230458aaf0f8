package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/appliance"
	"github.com/vmferry/vmferry/internal/cdi"
	"github.com/vmferry/vmferry/internal/machine"
	"github.com/vmferry/vmferry/internal/naming"
	"github.com/vmferry/vmferry/internal/present"
	"github.com/vmferry/vmferry/internal/pump"
	"github.com/vmferry/vmferry/internal/sender"
	"github.com/vmferry/vmferry/internal/source"
	"github.com/vmferry/vmferry/k8sclient"
	"github.com/vmferry/vmferry/starter"
)

// What a VM gets when neither its files nor the flags say.
const (
	defaultCPUs      = 2
	defaultMemoryMiB = 4096
)

// uploadFlags holds in input what the flags say, which goes before what the files say.
type uploadFlags struct {
	input             api.UploadInput
	read              appliance.Options
	proxy             cdi.Access
	memory, bandwidth string
	networks          []string
}

func (a *app) uploadCommand() *cobra.Command {
	var f uploadFlags
	cmd := &cobra.Command{
		Use: "upload FILE -n NAMESPACE", Short: "Make a VM from an OVA, an OVF or a disk image", Args: cobra.ExactArgs(1),
		Long: `Make a VMInstance from an OVA, an OVF with its disks, or one VMDK, qcow2 or raw image.

This command sends the bytes itself, so it needs the kubeconfig as well as Temporal.
If it is interrupted, run it again: it continues with the disks that are missing.`,
		Example: `  vmferry upload appliance.ova -n tenant-shop --storage-class replicated
  vmferry upload db.qcow2 -n tenant-shop --cpus 8 --memory 32GiB --firmware efi --start`,
		RunE: func(cmd *cobra.Command, args []string) error { return a.upload(cmd, args[0], &f) },
	}
	flags, in := cmd.Flags(), &f.input
	flags.SortFlags = false
	flags.StringVarP(&in.Namespace, "namespace", "n", "", "namespace of the VMInstance")
	flags.StringVar(&in.Name, "name", "", "name of the VMInstance (default: made from the VM's, or the file's)")
	flags.StringVar(&in.StorageClass, "storage-class", "", "class of the disks (default: the cluster's)")
	flags.BoolVar(&in.Start, "start", false, "start the VMInstance, instead of leaving it halted")
	flags.IntVar(&in.CPUs, "cpus", 0, fmt.Sprintf("number of CPUs (default: the OVF's, or %d)", defaultCPUs))
	flags.IntVar(&in.CoresPerSocket, "cores-per-socket", 0, "cores in each socket (default: the OVF's, or 1)")
	flags.StringVar(&f.memory, "memory", "", fmt.Sprintf("`size` of the memory, as in 8GiB (default: the OVF's, or %dGiB)", defaultMemoryMiB>>10))
	flags.StringVar(&in.Firmware, "firmware", "", "bios or efi (default: the OVF's, or bios)")
	flags.BoolVar(&in.SecureBoot, "secure-boot", false, "turn Secure Boot on, or off with =false (default: the OVF's)")
	flags.StringVar(&f.read.Configuration, "configuration", "", "which of the OVF's deployment options to use")
	flags.StringVar(&in.InstanceType, "instance-type", "", "instance type, instead of CPUs and memory")
	flags.StringVar(&in.InstanceProfile, "instance-profile", "", "instance profile (default: one that fits the guest)")
	flags.StringVar(&in.DiskBus, "disk-bus", "", "sata (the default), virtio or scsi")
	flags.StringArrayVar(&f.networks, "network", nil, "map a network of the OVF to one of the namespace, as `FROM=TO`; repeatable")
	flags.BoolVar(&f.read.IgnoreManifest, "ignore-manifest", false, "do not check the files against the manifest")
	flags.StringVar(&f.bandwidth, "bandwidth-limit", "", "highest `rate`, as in 50MiB/s or 400Mbit/s")
	uploadProxyFlags(flags, &f.proxy.Namespace, &f.proxy.URL, &f.proxy.CAFile)
	flags.StringVar(&a.cluster.kubeconfig, "kubeconfig", "", "kubeconfig file (default $KUBECONFIG or ~/.kube/config)")
	flags.StringVar(&a.cluster.context, "context", "", "kubeconfig context")
	a.outputFlag(cmd)
	markRequired(cmd, "namespace")
	choices(cmd, "firmware", api.FirmwareBIOS, api.FirmwareEFI)
	choices(cmd, "disk-bus", "sata", "virtio", "scsi")
	return cmd
}

func (a *app) upload(cmd *cobra.Command, file string, f *uploadFlags) error {
	asked := api.ImportStatus{Source: api.Source{Name: filepath.Base(file)}, Target: api.Target{Namespace: f.input.Namespace, Name: f.input.Name}}
	limit, err := source.ParseBandwidth(f.bandwidth)
	if err := cmp.Or(err, f.proxy.Validate()); err != nil {
		return usageError{err}
	}
	files, err := appliance.Open(file, f.read)
	if err != nil {
		return a.refuse(asked, badFiles(err))
	}
	defer func() { _ = files.Close() }()
	in, err := f.describe(cmd, asked.Source.Name, files)
	if err != nil {
		return a.refuse(asked, err)
	}
	asked.ID, asked.Target.Name = api.UploadID(in.Namespace, in.Name), in.Name
	a.introduce(in, files, f)
	s := &sender.Sender{Proxy: f.proxy, Disks: files.Disks, Limit: pump.NewLimit(limit)}
	disconnect, err := a.connectSender(cmd.Context(), s, in)
	if err != nil {
		return a.refuse(asked, err)
	}
	defer disconnect()
	if err := a.verify(cmd.Context(), files); err != nil {
		return a.refuse(asked, err)
	}
	var resumed bool
	if s.Run, resumed, err = s.Starter.StartUpload(cmd.Context(), in); err != nil {
		return a.refuse(asked, err)
	}
	if resumed {
		a.say("Continuing %s.", s.Run.WorkflowID)
	} else {
		a.say("Started %s.", s.Run.WorkflowID)
	}
	return a.sendAndFollow(cmd.Context(), s)
}

// badFiles gives a fault of the files the code, and so the exit status, of bad input.
func badFiles(err error) error { return api.Errorf(api.CodeInvalidInput, "%v.", err) }

var memorySize = regexp.MustCompile(`(?i)^(\d{1,8})\s*([mgt])i?b?$`)

// parseMemory takes GB for GiB, as vSphere does.
func parseMemory(text string) (mib int64, err error) {
	parts := memorySize.FindStringSubmatch(strings.TrimSpace(text))
	if parts != nil {
		mib, err = strconv.ParseInt(parts[1], 10, 64)
	}
	if mib == 0 || err != nil {
		return 0, usagef("--memory is %.40q: write a whole number with its unit, as in 1536MiB or 8GiB", text)
	}
	return mib << (10 * strings.Index("mgt", strings.ToLower(parts[2]))), nil
}

func (f *uploadFlags) describe(cmd *cobra.Command, file string, files *appliance.Appliance) (in api.UploadInput, err error) {
	in = f.input
	if f.memory != "" {
		if in.MemoryMiB, err = parseMemory(f.memory); err != nil {
			return in, err
		}
	}
	if in.Networks, err = parseNetworks(f.networks); err != nil {
		return in, err
	}
	in.File, in.Fingerprint = strings.ToValidUTF8(file, "?"), files.Fingerprint()
	in.GuestID, in.TPM, in.Adapters, in.LeftOut = files.GuestID, files.TPM, files.Adapters, files.LeftOut
	in.Name = cmp.Or(in.Name, naming.Targets([]machine.Entry{{ID: files.Name, Name: files.Name}})[files.Name])
	in.MemoryMiB = cmp.Or(in.MemoryMiB, files.MemoryMiB, defaultMemoryMiB)
	if !cmd.Flags().Changed("cpus") {
		in.CPUs = cmp.Or(files.CPUs, defaultCPUs)
	}
	if in.CoresPerSocket == 0 && files.Cores > 0 && in.CPUs%files.Cores == 0 {
		in.CoresPerSocket = files.Cores
	}
	if in.Firmware = strings.Replace(strings.ToLower(in.Firmware), "uefi", api.FirmwareEFI, 1); in.Firmware == "" && files.Firmware.EFI {
		in.Firmware = api.FirmwareEFI
	}
	if !cmd.Flags().Changed("secure-boot") {
		in.SecureBoot = files.Firmware.SecureBoot && in.Firmware == api.FirmwareEFI
	}
	for _, disk := range files.Disks {
		in.DiskBytes = append(in.DiskBytes, disk.Bytes)
	}
	if failure := in.Validate(); failure != nil {
		return in, failure
	}
	return in, nil
}

func (a *app) introduce(in api.UploadInput, files *appliance.Appliance, f *uploadFlags) {
	size := fmt.Sprintf("%d vCPU, %s of memory", in.CPUs, present.Bytes(in.MemoryMiB<<20))
	if in.InstanceType != "" {
		size = "instance type " + in.InstanceType
	} else if files.CPUs+f.input.CPUs == 0 || files.MemoryMiB == 0 && f.memory == "" {
		size += " (by default; see --cpus and --memory)"
	}
	a.say("%s: %s, %s.", in.File, size, machine.Firmware{EFI: in.Firmware == api.FirmwareEFI, SecureBoot: in.SecureBoot})
	for i, disk := range files.Disks {
		a.say("Disk %d: %s, %s.", i, disk.Label, present.Bytes(disk.Bytes))
	}
	for _, warning := range files.Warnings {
		a.say("Warning: %s", warning)
	}
}

func (a *app) verify(ctx context.Context, files *appliance.Appliance) error {
	total := files.ManifestBytes()
	if total == 0 {
		return nil
	}
	t := a.tracker()
	err := files.Verify(ctx, func(bytes int64) {
		if t.clear(); t.live {
			t.draw("Checking the manifest: " + present.Progress(api.Progress{Bytes: bytes, TotalBytes: total, Percent: int(bytes * 100 / total)}))
		}
	})
	if t.clear(); err != nil {
		return cmp.Or(ctx.Err(), badFiles(err))
	}
	a.say("The files match the manifest.")
	return nil
}

// connectSender makes sure that the bytes have a way to go before anything is created for them.
func (a *app) connectSender(ctx context.Context, s *sender.Sender, in api.UploadInput) (disconnect func(), err error) {
	config, err := a.kubeConfig()
	if err != nil {
		return nil, err
	}
	if s.Kube, err = k8sclient.New(config); err != nil {
		return nil, err
	}
	s.Proxy.APIServer = config.Host
	proxy, err := s.Proxy.Find(ctx, s.Kube)
	if err == nil {
		err = proxy.Check(ctx, in.Namespace, in.Name)
	}
	if _, silent := errors.AsType[*cdi.ProxyError](err); silent {
		err = api.Errorf(api.CodeUploadProxyUnusable, "%v. Give an address that this machine can reach with --upload-proxy-url.", err)
	} else if apierrors.IsForbidden(err) {
		err = api.Errorf(api.CodePermissionDenied, "The cluster refused your kubeconfig: %v. Have that right granted.", err)
	}
	if err != nil {
		s.Kube.Close()
		return nil, err
	}
	temporal, namespace, err := dialTemporal(ctx, slog.DiscardHandler)
	if err != nil {
		s.Kube.Close()
		return nil, err
	}
	s.Starter, s.TemporalNamespace = starter.New(temporal), namespace
	return func() { temporal.Close(); s.Kube.Close() }, nil
}

// sendAndFollow sends while it shows the workflow's status, and lets whichever ends first end the other.
func (a *app) sendAndFollow(parent context.Context, s *sender.Sender) error {
	var showing sync.Mutex
	t := a.tracker()
	s.Tell = func(format string, args ...any) {
		showing.Lock()
		defer showing.Unlock()
		t.clear()
		t.now = time.Now()
		t.line(format, args...)
	}
	ctx, stop := context.WithCancel(parent)
	sending, stopSending := context.WithCancel(ctx)
	defer stop()
	sent := make(chan error, 1)
	go func() {
		err := s.Send(sending)
		if err = cmp.Or(sending.Err(), err); err != nil && sending.Err() == nil && !discardIfDamaged(ctx, s, err) {
			stop()
		}
		sent <- err
	}()
	status, watchErr := s.Starter.Watch(ctx, s.Run, func(status api.ImportStatus) {
		if status.Error != nil {
			stopSending()
		}
		showing.Lock()
		defer showing.Unlock()
		t.update(status, time.Now())
	})
	stopSending()
	err := <-sent
	t.clear()
	if sender.Damaged(err) {
		return errors.Join(badFiles(err), a.printStatus(status))
	}
	if watchErr == nil {
		return a.report(status, endsAs(api.PhaseSucceeded))
	}
	// The upload may have been canceled under the sender, which then only saw its disks go.
	if latest, statusErr := s.Starter.Status(parent, s.Run); statusErr == nil && latest.Error != nil {
		return a.follow(parent, s.Starter, s.Run, endsAs(api.PhaseSucceeded))
	}
	a.say("The upload is still open, and keeps its finished disks. Run the same command to continue, or `vmferry cancel %s` to discard it.", s.Run.WorkflowID)
	if parent.Err() != nil {
		return errors.Join(errReported, a.printStatus(status))
	}
	if errors.Is(err, context.Canceled) {
		err = nil
	}
	return a.refuse(status, cmp.Or(err, watchErr))
}

// discardIfDamaged cancels an upload that no second run could finish, and reports whether it did.
func discardIfDamaged(ctx context.Context, s *sender.Sender, err error) bool {
	if !sender.Damaged(err) {
		return false
	}
	_, err = s.Starter.Decide(ctx, s.Run, api.SignalCancel, api.Decision{Reason: strings.ToValidUTF8(fmt.Sprintf("%.200s", err), "?")})
	return err == nil
}
