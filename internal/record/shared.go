package record

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/k8sclient"
)

// sharedFormat is the format of app records and ledgers.
const sharedFormat = 1

// sharedLabel marks a ConfigMap that many imports write. Its value says which kind it is.
const sharedLabel = "vmferry.io/shared"

// writeLocks makes the writers of one process write one at a time, which spares them conflicts. Safety rests on the resource version alone.
var writeLocks = func() (locks [64]chan struct{}) {
	for i := range locks {
		locks[i] = make(chan struct{}, 1)
	}
	return locks
}()

// format is the first field of every shared document.
type format struct {
	FormatVersion int `json:"formatVersion"`
}

// shared is one document that many imports write. One that does not exist reads as empty.
type shared[T any] struct {
	store      Store
	kind, name string
	// advice is what to do about one that is damaged.
	advice string
}

func (s shared[T]) key() string { return s.kind + ".json" }

func (s shared[T]) watch() k8sclient.Watch {
	return s.store.configMaps().Watch(sharedLabel, s.store.Namespace, s.name)
}

func (s shared[T]) get(ctx context.Context) (*T, error) {
	stored, err := s.store.configMaps().Get(ctx, s.name)
	if err != nil {
		return nil, err
	}
	return s.decode(stored)
}

func (s shared[T]) decode(stored *corev1.ConfigMap) (*T, error) {
	data := fmt.Appendf(nil, `{"formatVersion":%d}`, sharedFormat)
	if stored != nil {
		data = []byte(stored.Data[s.key()])
	}
	var written format
	document := new(T)
	switch err := json.Unmarshal(data, &written); {
	case written.FormatVersion > sharedFormat:
		return nil, s.store.tooNew(stored.Name, written.FormatVersion, sharedFormat)
	case err != nil || written.FormatVersion < 1 || json.Unmarshal(data, document) != nil:
		return nil, api.Errorf(api.CodeRecordUnreadable, "ConfigMap %s/%s is damaged. %s", s.store.Namespace, stored.Name, s.advice)
	}
	return document, nil
}

// swap changes the document by compare-and-swap. change runs again if another writer won.
func (s shared[T]) swap(ctx context.Context, change func(*T) error) (document *T, err error) {
	lock := writeLocks[crc32.ChecksumIEEE([]byte(s.name))%uint32(len(writeLocks))]
	select {
	case lock <- struct{}{}:
		defer func() { <-lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	err = retry.OnError(wait.Backoff{Steps: 12, Duration: 5 * time.Millisecond, Factor: 1.4, Jitter: 1}, lostRace, func() error {
		stored, err := s.store.configMaps().Get(ctx, s.name)
		if err != nil {
			return err
		}
		if document, err = s.decode(stored); err != nil {
			return err
		}
		before, _ := json.Marshal(document) // it came from JSON
		if err := change(document); err != nil {
			return err
		}
		after, err := json.Marshal(document)
		if err != nil || string(after) == string(before) {
			return err
		}
		write := s.store.configMaps().Update
		if stored == nil {
			stored, write = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: s.name, Labels: map[string]string{sharedLabel: s.kind}}}, s.store.configMaps().Create
		}
		stored.Data = map[string]string{s.key(): string(after)}
		_, err = write(ctx, stored)
		return err
	})
	return document, err
}

func lostRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
