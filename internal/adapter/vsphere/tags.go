package vsphere

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vapi/tags"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"

	"github.com/vmferry/vmferry/internal/rules/machine"
)

// tagBatch is how many VMs are asked about in one call.
const tagBatch = 2000

// AddTags gives surveyed VMs their tags. The API names tags and categories
// one at a time, so each that is in use costs a call.
func (v *VCenter) AddTags(ctx context.Context, vms []machine.Surveyed) error {
	err := v.call(ctx, func(client *vim25.Client) error {
		session := rest.NewClient(client)
		if err := session.Login(ctx, url.UserPassword(v.login.User, v.login.Password)); err != nil {
			return err
		}
		defer func() { _ = session.Logout(context.WithoutCancel(ctx)) }()
		names := tagNames{manager: tags.NewManager(session), tags: map[string]machine.Tag{}, categories: map[string]string{}}
		for batch := range slices.Chunk(vms, tagBatch) {
			if err := names.attach(ctx, batch); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("read vSphere's tags: %w", err)
	}
	return nil
}

// tagNames remembers tags and categories by id.
type tagNames struct {
	manager    *tags.Manager
	tags       map[string]machine.Tag
	categories map[string]string
}

func (n tagNames) attach(ctx context.Context, vms []machine.Surveyed) error {
	refs, byID := make([]mo.Reference, len(vms)), map[string]*machine.Surveyed{}
	for i := range vms {
		refs[i], byID[vms[i].ID] = vmRef(vms[i].ID), &vms[i]
	}
	attached, err := n.manager.ListAttachedTagsOnObjects(ctx, refs)
	if err != nil {
		return err
	}
	for _, object := range attached {
		vm := byID[object.ObjectID.Reference().Value]
		for _, id := range object.TagIDs {
			tag, err := n.tag(ctx, id)
			if err != nil {
				return err
			}
			if vm != nil {
				vm.Tags = append(vm.Tags, tag)
			}
		}
	}
	return nil
}

func (n tagNames) tag(ctx context.Context, id string) (machine.Tag, error) {
	if tag, known := n.tags[id]; known {
		return tag, nil
	}
	tag, err := n.manager.GetTag(ctx, id)
	if err != nil {
		return machine.Tag{}, err
	}
	if _, known := n.categories[tag.CategoryID]; !known {
		category, err := n.manager.GetCategory(ctx, tag.CategoryID)
		if err != nil {
			return machine.Tag{}, err
		}
		n.categories[tag.CategoryID] = category.Name
	}
	n.tags[id] = machine.Tag{Category: n.categories[tag.CategoryID], Name: tag.Name}
	return n.tags[id], nil
}
