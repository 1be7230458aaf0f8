package cdi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/k8sclient"
)

// What CDI notes on a claim of its upload pod.
const (
	podPhase = "cdi.kubevirt.io/storage.pod.phase"
	podReady = "cdi.kubevirt.io/storage.pod.ready"
)

// Upload is a request that a volume began to take.
type Upload struct {
	Claim string
	// Formats are those that were found, outermost first. They are known once it has ended.
	Formats  []string
	Ended    bool
	Accepted bool

	namespace, claimUID string
	cut                 func()
}

// listen follows pkg/controller/upload-controller.go: scratch space is held from the start, whatever comes.
func (s *CDI) listen(ctx context.Context, volume *control.DataVolume, claim *corev1.PersistentVolumeClaim) (control.DataVolumeStatus, time.Duration, error) {
	status, claims := control.DataVolumeStatus{ClaimName: claim.Name, Phase: "UploadScheduled", Progress: "N/A"}, k8sclient.Claims.In(s.Kube, claim.Namespace)
	if claim.Annotations[podPhase] == "Succeeded" {
		scratch, err := claims.Get(ctx, claim.Name+"-scratch")
		if scratch != nil {
			err = claims.Delete(ctx, scratch, metav1.DeletePropagationBackground)
		}
		return finished(volume), 0, err
	}
	if scratch, err := s.ensureScratch(ctx, claim); scratch == nil {
		return status, time.Second, err
	}
	if left := s.timers.Left(string(claim.UID), s.Delay); left > 0 {
		return status, left, nil
	}
	if claim.Annotations[podReady] != "true" {
		if _, err := claims.Merge(ctx, claim.Name, fmt.Sprintf(`{"metadata":{"annotations":{%q:"true"}}}`, podReady)); err != nil {
			return status, 0, err
		}
	}
	status.Phase = "UploadReady"
	return status, 0, nil
}

// Proxy is the upload proxy and the upload pods behind it (pkg/uploadproxy, pkg/uploadserver).
func (s *CDI) Proxy() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("OK")) })
	routes.HandleFunc("POST /v1beta1/upload", s.upload)
	routes.HandleFunc("POST /v1beta1/upload-async", s.upload)
	return routes
}

func (s *CDI) upload(w http.ResponseWriter, r *http.Request) {
	token, given := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	claims, valid := s.ReadToken(token)
	switch {
	case !given:
		w.WriteHeader(http.StatusBadRequest)
		return
	case !valid:
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	claim, path, err := s.readyClaim(r.Context(), claims)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	u := &Upload{Claim: claim.Name, namespace: claim.Namespace, claimUID: string(claim.UID), cut: func() {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now()) // it fails only if the connection is gone
	}}
	if refusal := s.admit(u); refusal != 0 {
		w.WriteHeader(refusal)
		return
	}
	s.waitWhileStalled(r.Context(), claim)
	formats, err := Receive(r.Body, path, claim.Spec.Resources.Requests.Storage().Value())
	s.mu.Lock()
	u.Formats, u.Ended, u.Accepted = formats, true, err == nil
	wasCut := u.cut == nil
	s.mu.Unlock()
	if err != nil {
		// The reply must not depend on whether the log could be kept.
		_, _ = s.ensurePod(context.WithoutCancel(r.Context()), claim, "cdi-upload-"+claim.Name, "cdi-upload-server",
			"I0101 00:00:00.000000 1 uploadserver.go:81] Running server on 0.0.0.0:8443", "E0101 00:00:01.000000 1 uploadserver.go:420] Saving stream failed: "+err.Error())
	}
	switch {
	case err == nil:
		s.vcenter.NoteUpload(path)
		s.succeed(context.WithoutCancel(r.Context()), claim)
	case wasCut:
		panic(http.ErrAbortHandler)
	case errors.Is(err, errNoRoom):
		http.Error(w, "Saving stream failed: "+err.Error(), http.StatusBadRequest)
	default:
		http.Error(w, "Saving stream failed: "+err.Error(), http.StatusInternalServerError)
	}
}

func (s *CDI) readyClaim(ctx context.Context, token Claims) (*corev1.PersistentVolumeClaim, string, error) {
	claim, err := k8sclient.Claims.In(s.Kube, token.Namespace).Get(ctx, token.Name)
	switch {
	case claim == nil:
		return nil, "", errors.Join(err, fmt.Errorf("rejecting Upload Request for PVC %s that doesn't exist", token.Name))
	case claim.Annotations[podPhase] == "Succeeded":
		return nil, "", fmt.Errorf("rejecting Upload Request for PVC %s that already finished uploading", token.Name)
	case claim.Annotations[podReady] != "true":
		return nil, "", fmt.Errorf("PVC %s is not an upload target", token.Name)
	}
	volume, err := k8sclient.Volumes.In(s.Kube, "").Get(ctx, claim.Spec.VolumeName)
	if volume == nil {
		return nil, "", errors.Join(err, errors.New("the claim has no volume"))
	}
	return claim, volume.Spec.CSI.VolumeHandle, nil
}

// admit returns the status with which a pod refuses a second upload, or 0.
func (s *CDI) admit(u *Upload) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, earlier := range s.uploads {
		if earlier.claimUID == u.claimUID && !earlier.Ended {
			return http.StatusServiceUnavailable
		} else if earlier.claimUID == u.claimUID && earlier.Accepted {
			return http.StatusConflict
		}
	}
	s.uploads = append(s.uploads, u)
	return 0
}

// succeed marks the claim after the reply, as the controller does when it sees the pod exit.
func (s *CDI) succeed(ctx context.Context, claim *corev1.PersistentVolumeClaim) {
	go func() {
		patch := fmt.Sprintf(`{"metadata":{"uid":%q,"annotations":{%q:"Succeeded",%q:"false"}}}`, claim.UID, podPhase, podReady)
		for try := range 60 {
			time.Sleep(s.Delay + time.Duration(min(try, 1))*time.Second)
			if _, err := k8sclient.Claims.In(s.Kube, claim.Namespace).Merge(ctx, claim.Name, patch); err == nil {
				return
			}
		}
	}()
}

// Uploads returns a namespace's uploads, oldest first.
func (s *CDI) Uploads(namespace string) (found []Upload) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, u := range s.uploads {
		if u.namespace == namespace {
			found = append(found, Upload{Claim: u.Claim, Formats: slices.Clone(u.Formats), Ended: u.Ended, Accepted: u.Accepted})
		}
	}
	return found
}

// Cut breaks the connection of each upload that is under way to a claim whose name starts so, and counts them.
func (s *CDI) Cut(claimPrefix string) (count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, u := range s.uploads {
		if strings.HasPrefix(u.Claim, claimPrefix) && !u.Ended && u.cut != nil {
			u.cut()
			u.cut, count = nil, count+1
		}
	}
	return count
}
