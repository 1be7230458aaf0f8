// Package vsphere reads VMs from vCenter, changes their power and exports their disks.
package vsphere

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/vmferry/vmferry/api"
)

const connectTimeout = 20 * time.Second

// idleConnections spares imports that work side by side a TLS handshake for most of their requests.
const idleConnections = 32

// Login is what it takes to reach a vCenter.
type Login struct {
	URL, User, Password, CA string
	Insecure                bool
}

// UnreachableError is a failure to connect, which may pass.
type UnreachableError struct {
	URL string
	Err error
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("vCenter at %s does not answer: %v", e.URL, e.Err)
}

func (e *UnreachableError) Unwrap() error { return e.Err }

// Pool keeps one session for each source. The zero value is ready for use.
type Pool struct {
	mu       sync.Mutex
	vcenters map[string]*VCenter
	refusals refusals
}

// VCenter returns the source's vCenter. New settings replace its session, and the old one ends with its last export.
func (p *Pool) VCenter(ctx context.Context, source string, login Login) *VCenter {
	p.mu.Lock()
	old := p.vcenters[source]
	if old != nil && old.login == login {
		p.mu.Unlock()
		return old
	}
	if p.vcenters == nil {
		p.vcenters = map[string]*VCenter{}
	}
	fresh := &VCenter{login: login, account: p.refusals.of(login), follower: make(chan *follower, 1)}
	fresh.follower <- &follower{}
	p.vcenters[source] = fresh
	p.mu.Unlock()
	if old != nil {
		old.retire(ctx)
	}
	return fresh
}

// Close logs out of every session.
func (p *Pool) Close(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, vcenter := range p.vcenters {
		vcenter.logout(ctx)
	}
}

// VCenter is one vCenter. It logs in when first used, and again when its session expires.
type VCenter struct {
	login   Login
	account *account
	// follower holds the one follower while no listing uses it.
	follower chan *follower

	mu     sync.Mutex
	client *vim25.Client
	closed bool
	// exports counts those that need the session.
	exports   int
	failure   error
	failUntil time.Time
}

// UUID identifies the vCenter, whatever address it is reached by.
func (v *VCenter) UUID(ctx context.Context) (string, error) {
	client, err := v.session(ctx, nil)
	if err != nil {
		return "", err
	}
	if !client.IsVC() {
		return "", api.Errorf(api.CodeSourceInvalid, "%s is an ESXi host. Give the URL of the vCenter that manages it.", v.login.URL)
	}
	return client.ServiceContent.About.InstanceUuid, nil
}

// call runs do in a live session. A call that met an expired session did nothing, so it is made again.
func (v *VCenter) call(ctx context.Context, do func(*vim25.Client) error) error {
	client, err := v.session(ctx, nil)
	if err != nil {
		return err
	}
	if err = do(client); fault.Is(err, &types.NotAuthenticated{}) {
		if client, err = v.session(ctx, client); err != nil {
			return err
		}
		err = do(client)
	}
	var denied *types.NoPermission
	if _, ok := fault.As(err, &denied); ok {
		where := "the VM"
		if denied.Object != nil {
			where = denied.Object.Type + " " + denied.Object.Value
		}
		return api.Errorf(api.CodePermissionDenied, "vCenter denies user %s the privilege %s. Grant it on %s.", v.login.User, denied.PrivilegeId, where)
	}
	if transport, ok := errors.AsType[*url.Error](err); ok && ctx.Err() == nil {
		return v.explainConnect(transport)
	}
	return err
}

// session returns the current client, unless that is the expired one.
func (v *VCenter) session(ctx context.Context, expired *vim25.Client) (*vim25.Client, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case v.closed:
		return nil, errors.New("the source's settings have changed")
	case v.client != nil && v.client != expired:
		return v.client, nil
	case time.Now().Before(v.failUntil):
		return nil, v.failure
	}
	var err error
	v.client, err = v.account.try(func() (*vim25.Client, error) { return v.connect(ctx) })
	if err != nil && ctx.Err() == nil {
		// Callers that queued behind this try share its answer.
		v.failure, v.failUntil = err, time.Now().Add(100*time.Millisecond)
	}
	return v.client, err
}

func (v *VCenter) connect(ctx context.Context) (*vim25.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	address, err := url.Parse(v.login.URL)
	if err != nil {
		return nil, api.Errorf(api.CodeSourceInvalid, "The source's URL cannot be read.")
	}
	transport := soap.NewClient(address, v.login.Insecure)
	transport.UserAgent = "vmferry"
	transport.Timeout = time.Minute
	transport.DefaultTransport().MaxIdleConnsPerHost = idleConnections
	if !v.login.Insecure {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(v.login.CA))
		transport.DefaultTransport().TLSClientConfig.RootCAs = roots
	}
	client, err := vim25.NewClient(ctx, transport)
	if err != nil {
		return nil, v.explainConnect(err)
	}
	err = session.NewManager(client).Login(ctx, url.UserPassword(v.login.User, v.login.Password))
	if fault.Is(err, &types.InvalidLogin{}) || fault.Is(err, &types.NoPermission{}) {
		return nil, api.Errorf(api.CodeLoginFailed,
			"vCenter at %s refused the user name or password of %s. Correct them with `vmferry source add`.", v.login.URL, v.login.User)
	}
	if err != nil {
		return nil, v.explainConnect(err)
	}
	return client, nil
}

func (v *VCenter) explainConnect(err error) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return api.Errorf(api.CodeSourceUntrusted,
			"The certificate of %s does not check out against the source's CA (%v). Give vCenter's CA certificate with --ca-file, and use the host name in its certificate.", v.login.URL, untrusted.Err)
	}
	if transport, ok := errors.AsType[*url.Error](err); ok {
		err = transport.Err
	}
	if refusal := malformedCertificate(v.login.URL, err); refusal != nil {
		return refusal
	}
	return &UnreachableError{URL: v.login.URL, Err: err}
}

// malformedCertificate returns nil unless the server has answered with a certificate that Go cannot parse,
// as old vCenters with a negative serial number do. crypto/tls has no type for that error.
func malformedCertificate(server string, err error) error {
	_, cause, malformed := strings.Cut(err.Error(), "tls: failed to parse certificate from server: ")
	if !malformed {
		return nil
	}
	return api.Errorf(api.CodeSourceUntrusted, "The certificate of %s is malformed (%s), and --insecure does not get past that. Renew it in vCenter.", server, cause)
}

// keepSession keeps new settings from ending the session until free is called.
func (v *VCenter) keepSession() (free func(context.Context)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.exports++
	var once sync.Once
	return func(ctx context.Context) {
		v.mu.Lock()
		once.Do(func() { v.exports-- })
		last := v.closed && v.exports == 0
		v.mu.Unlock()
		if last {
			v.logout(ctx)
		}
	}
}

// retire takes no more calls, and logs out unless an export still needs the session.
func (v *VCenter) retire(ctx context.Context) {
	v.mu.Lock()
	v.closed = true
	idle := v.exports == 0
	v.mu.Unlock()
	if idle {
		v.logout(ctx)
	}
}

func (v *VCenter) logout(ctx context.Context) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.client != nil {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		// If this fails, vCenter ends the session when it has been idle.
		_ = session.NewManager(v.client).Logout(ctx)
		v.client.CloseIdleConnections()
	}
	v.client, v.closed = nil, true
}

var errNoSession = soap.WrapVimFault(&types.NotAuthenticated{})

// currentSession returns the key of the client's session.
func currentSession(ctx context.Context, client *vim25.Client) (string, error) {
	current, err := session.NewManager(client).UserSession(ctx)
	if err != nil {
		return "", err
	}
	if current == nil {
		return "", errNoSession
	}
	return current.Key, nil
}
