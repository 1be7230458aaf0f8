package record

import (
	"context"
	"strings"

	"github.com/vmferry/vmferry/k8sclient"
)

// All returns every record that can be read, and what is wrong with each of the others.
func (s Store) All(ctx context.Context) (records []*Record, unreadable []error, err error) {
	return s.readable(ctx, recordLabel)
}

func (s Store) readable(ctx context.Context, selector string) (records []*Record, unreadable []error, err error) {
	all, err := s.configMaps().List(ctx, selector)
	for _, stored := range all {
		if rec, fault := s.decode(stored); fault != nil {
			unreadable = append(unreadable, fault)
		} else {
			records = append(records, rec)
		}
	}
	return records, unreadable, err
}

// Slots is a request with the vCenter whose ledger has it.
type Slots struct {
	*SlotRequest
	VCenterUUID string
}

// AllSlots returns the requests of every ledger that can be read, and what is wrong with each of the others.
func (s Store) AllSlots(ctx context.Context) (slots []Slots, unreadable []error, err error) {
	all, err := s.configMaps().List(ctx, sharedLabel+"=slots")
	for _, stored := range all {
		uuid := strings.TrimPrefix(stored.Name, "slots-")
		ledger, fault := s.ledger(uuid).decode(stored)
		if fault != nil {
			unreadable = append(unreadable, fault)
			continue
		}
		for _, request := range ledger.Requests {
			slots = append(slots, Slots{request, uuid})
		}
	}
	return slots, unreadable, err
}

// Reservations lists every import's hold on a target's name.
func (s Store) Reservations(ctx context.Context) ([]k8sclient.Labelled, error) {
	return leases.In(s.Kube, s.Namespace).Labelled(ctx)
}
