package forklift

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/k8sclient"
)

var definitions = k8sclient.Kind[definition]{APIVersion: "apiextensions.k8s.io/v1", Name: "CustomResourceDefinition", Resource: "customresourcedefinitions"}

// planFields are those that vmferry sets and that older releases of Forklift lack.
var planFields = []string{"type", "skipGuestConversion", "deleteVmOnFailMigration", "runPreflightInspection", "vms.targetName", "vms.targetPowerState"}

type definition struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Versions []struct {
			Name   string `json:"name"`
			Schema struct {
				Root schema `json:"openAPIV3Schema"`
			} `json:"schema"`
		} `json:"versions"`
	} `json:"spec"`
}

type schema struct {
	Properties map[string]schema `json:"properties"`
	Items      *schema           `json:"items"`
	TakesAny   bool              `json:"x-kubernetes-preserve-unknown-fields"`
}

func (s schema) takes(path string) bool {
	if s.Items != nil {
		return s.Items.takes(path)
	}
	name, rest, deeper := strings.Cut(path, ".")
	field, known := s.Properties[name]
	if !known {
		return s.TakesAny
	}
	return !deeper || field.takes(rest)
}

// CheckFields refuses a release of Forklift whose Plans cannot say what vmferry relies on.
func (c Client) CheckFields(ctx context.Context) error {
	found, err := definitions.In(c.Kube, "").Get(ctx, plans.Resource+".forklift.konveyor.io")
	if found == nil {
		return err
	}
	var lacking []string
	for _, version := range found.Spec.Versions {
		for _, field := range planFields {
			if strings.HasSuffix(apiVersion, "/"+version.Name) && !version.Schema.Root.takes("spec."+field) {
				lacking = append(lacking, field)
			}
		}
	}
	if lacking != nil {
		return api.Errorf(api.CodeForkliftNotInstalled, "Forklift is too old: its Plans lack %s. Upgrade it to 2.11 or later.", strings.Join(lacking, ", "))
	}
	return nil
}

// CheckInventory makes sure that the inventory answers with a trusted certificate. It sends no token.
func (c Client) CheckInventory(ctx context.Context, access Access) error {
	roots, err := c.roots(ctx, access)
	if err != nil {
		return err
	}
	address, err := url.Parse(c.Inventory(access).URL)
	if err != nil {
		return fmt.Errorf("address Forklift's inventory: %w", err)
	}
	if address.Port() == "" {
		address.Host += ":443"
	}
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, ServerName: access.ServerName, MinVersion: tls.VersionTLS12}}
	connection, err := dialer.DialContext(ctx, "tcp", address.Host)
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return api.Errorf(api.CodeInventoryFailed,
			"The certificate of Forklift's inventory at %s is not trusted (%v). Give its current CA as the chart's forklift.inventoryCA, or with --inventory-ca-file.", address, untrusted.Err)
	}
	if err != nil {
		return api.Errorf(api.CodeInventoryFailed,
			"Forklift's inventory at %s does not answer (%v). Check that Forklift's controller runs, and --forklift-namespace or --inventory-url.", address, err)
	}
	return connection.Close()
}
