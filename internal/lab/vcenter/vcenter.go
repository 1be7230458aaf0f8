// Package vcenter runs govmomi's vCenter simulator, made as strict as the real
// one about shutdowns and disk locks, with real bytes behind each disk and exports of them.
package vcenter

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/simulator"
	_ "github.com/vmware/govmomi/vapi/simulator" // Forklift 2.12 logs in to the REST API too, to read tags.
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/internal/lab/estate"
)

// User is the simulated vCenter's only account.
const User = "administrator@vsphere.local"

// ownAgent marks the lab's own session, which stands for an administrator and for Forklift.
const ownAgent = "lab"

// Options configures the simulator.
type Options struct {
	Password string
	TLS      *tls.Config
	// Proxy is a further address by which VDDK may name this vCenter.
	Proxy string
	// Delay is how long a guest takes to stop, and LateShutdown how long one with that fault takes.
	Delay, LateShutdown time.Duration
	// NoForklift has every snapshot rename its VM's files. Otherwise those of the lab's own session do not, which Forklift's stand-in relies on.
	NoForklift bool
	// Log gets the errors of work that no caller waits for. It may be nil.
	Log *slog.Logger
}

// VCenter is the running simulator.
type VCenter struct {
	// URL has no login in it.
	URL    string
	Client *vim25.Client
	// HostAddress is where every ESXi host serves its exports.
	HostAddress string

	meter
	denials
	// changeLogs has a *changeLog for each collector that needs one.
	changeLogs      sync.Map
	options         Options
	model           *simulator.Model
	server          *simulator.Server
	hosts           *http.Server
	hostPort        int32
	hostThumbprint  string
	hostCertificate string
	logins          logins
	space           space
	// root is the folder in which all datastores keep their files.
	root string
	// running ends when the simulator is closed, and guests counts those that write.
	running context.Context
	stop    context.CancelFunc
	guests  sync.WaitGroup
	// layout guards the making of folders, hosts and networks.
	layout sync.Mutex
	places map[string]types.ManagedObjectReference

	mu      sync.Mutex
	vms     map[string]*VM
	files   map[string]*VM
	readers map[string]int
	origins map[string]*VM
	// tickets has every lease by the ticket in its URLs, and leases those of each VM.
	tickets map[string]*lease
	leases  map[string][]*lease
}

// VM is a source VM.
type VM struct {
	estate.VM
	ID string
	// Files and Paths give each disk's name in vSphere and its bytes on this machine, in the estate's order.
	Files, Paths []string
	// Adapters are the NICs, with the MACs that vCenter has chosen.
	Adapters []estate.NIC
	// media has the files of its ISO and floppy images.
	media []string
	// asking is the power-on that waits for an answer. The simulator's lock on the VM guards it, and hasRun.
	asking  *simulator.Task
	hasRun  bool
	storage storage
}

// Start runs the simulator on loopback.
func Start(ctx context.Context, options Options) (*VCenter, error) {
	model := simulator.VPX()
	model.Host, model.ClusterHost, model.Machine = 0, 1, 0
	if err := model.Create(); err != nil {
		return nil, fmt.Errorf("create the vCenter simulator: %w", err)
	}
	v := &VCenter{
		options: options, model: model, places: map[string]types.ManagedObjectReference{},
		vms: map[string]*VM{}, files: map[string]*VM{}, readers: map[string]int{}, origins: map[string]*VM{},
		tickets: map[string]*lease{}, leases: map[string][]*lease{},
	}
	v.root, v.options.Log = v.datastore("").Summary.Url, cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	v.running, v.stop = context.WithCancel(context.WithoutCancel(ctx))
	model.Map().AddHandler(storageKeeper{v})
	if err := v.startHosts(); err != nil {
		model.Remove()
		return nil, fmt.Errorf("start the ESXi hosts: %w", err)
	}
	model.Map().Handler = v.intercept
	model.Service.TLS, model.Service.RegisterEndpoints = options.TLS, true
	model.Service.Listen = &url.URL{Host: "127.0.0.1:0", User: v.login()}
	v.server = model.Service.NewServer()
	address := url.URL{Scheme: "https", Host: v.server.URL.Host, Path: v.server.URL.Path}
	v.URL = address.String()
	transport := soap.NewClient(&address, true)
	transport.UserAgent = ownAgent
	var err error
	if v.Client, err = vim25.NewClient(ctx, transport); err == nil {
		err = session.NewManager(v.Client).Login(ctx, v.login())
	}
	if err != nil {
		v.Close()
		return nil, fmt.Errorf("log in to the vCenter simulator: %w", err)
	}
	return v, nil
}

func (v *VCenter) login() *url.Userinfo { return url.UserPassword(User, v.options.Password) }

// LoginURL is the URL with the user and password, as govc takes it.
func (v *VCenter) LoginURL() string { return v.server.URL.String() }

// Accepts reports whether a login is the right one.
func (v *VCenter) Accepts(user, password string) bool {
	return user == User && password == v.options.Password
}

// Close stops the simulator and deletes its disks.
func (v *VCenter) Close() {
	// The server's own Close would wait for ever on a client's long poll for updates.
	_ = v.server.Config.Close()
	_ = v.hosts.Close()
	v.stop()
	v.guests.Wait()
	v.model.Remove()
}

// call logs in again if someone has ended the lab's own session.
func (v *VCenter) call(ctx context.Context, do func() error) error {
	err := do()
	if fault.Is(err, &types.NotAuthenticated{}) {
		_ = session.NewManager(v.Client).Login(ctx, v.login()) // another caller may have been first
		err = do()
	}
	return err
}

// ExpireSessions ends every session but the lab's own, as vCenter does with those that have been idle.
func (v *VCenter) ExpireSessions(ctx context.Context) error {
	return v.call(ctx, func() error {
		var manager mo.SessionManager
		if err := property.DefaultCollector(v.Client).RetrieveOne(ctx, *v.Client.ServiceContent.SessionManager, []string{"sessionList"}, &manager); err != nil {
			return err
		}
		var keys []string
		for _, other := range manager.SessionList {
			if other.UserAgent != ownAgent {
				keys = append(keys, other.Key)
			}
		}
		return session.NewManager(v.Client).TerminateSession(ctx, keys)
	})
}

// Object returns a VM, to be changed as an administrator would.
func (v *VCenter) Object(id string) *object.VirtualMachine {
	return object.NewVirtualMachine(v.Client, types.ManagedObjectReference{Type: "VirtualMachine", Value: id})
}

// Task starts a task and waits for its result.
func (v *VCenter) Task(ctx context.Context, start func() (*object.Task, error)) (result types.AnyType, err error) {
	err = v.call(ctx, func() error {
		task, err := start()
		if err != nil {
			return err
		}
		info, err := task.WaitForResult(ctx)
		if err == nil {
			result = info.Result
		}
		return err
	})
	return result, err
}

// VM returns a VM of the estate by id, or nil.
func (v *VCenter) VM(id string) *VM {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.vms[id]
}
