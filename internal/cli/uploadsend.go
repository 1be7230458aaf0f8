package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cdi"
	"github.com/vmferry/vmferry/internal/engine/upload/sender"
	"github.com/vmferry/vmferry/k8sclient"
	"github.com/vmferry/vmferry/starter"
)

// connectSender makes sure that the bytes have a way to go before anything is created for them.
func (a *app) connectSender(ctx context.Context, s *sender.Sender) (disconnect func(), err error) {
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
		// Only the worker knows the namespace in which tokens will be needed.
		err = proxy.Ping(ctx)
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
	return err == nil || errors.Is(err, starter.ErrQueued)
}
