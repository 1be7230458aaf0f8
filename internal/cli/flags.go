package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/worker"
)

const envAnnotation = "environment"

// envFlag lets the variable VMFERRY_NAME stand in for the flag --name.
func envFlag(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flag, variable := flags.Lookup(name), "VMFERRY_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		flag.Usage += " [$" + variable + "]"
		flag.Annotations = map[string][]string{envAnnotation: {variable}}
	}
}

func fromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, variable := range flag.Annotations[envAnnotation] {
			if value := os.Getenv(variable); value != "" && !flag.Changed {
				if setErr := flag.Value.Set(value); setErr != nil {
					err = fmt.Errorf("%s: %w", variable, setErr)
				}
			}
		}
	})
	return err
}

// choices completes a flag from a fixed list.
func choices(cmd *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

func markRequired(cmd *cobra.Command, flags ...string) {
	for _, flag := range flags {
		cobra.CheckErr(cmd.MarkFlagRequired(flag))
	}
}

// serviceFlags say where Forklift's inventory and CDI's upload proxy are.
func serviceFlags(flags *pflag.FlagSet, options *worker.Options) {
	flags.StringVar(&options.StagingNamespace, "staging-namespace", "", "namespace of copies in progress (default: the control namespace's name with -staging)")
	flags.StringVar(&options.ForkliftNamespace, "forklift-namespace", worker.DefaultForkliftNamespace, "namespace of Forklift's inventory Service")
	flags.StringVar(&options.InventoryURL, "inventory-url", "", "address of Forklift's inventory, instead of its Service")
	flags.StringVar(&options.InventoryCAFile, "inventory-ca-file", "", "CA of Forklift's inventory, instead of the one in its Secret")
	flags.StringVar(&options.InventoryServerName, "inventory-server-name", "", "name in the inventory's certificate, if not the URL's host")
	flags.StringVar(&options.ToolsImage, "tools-image", "", "image of the mover, and of the Jobs that adapt guests and probe networks; rehearsals need it too")
	flags.StringVar(&options.VirtioWinImage, "virtio-win-image", "", "image with the Windows drivers for --adapt virt-v2v, in /usr/share/virtio-win")
	flags.StringSliceVar(&options.ImagePullSecrets, "image-pull-secrets", nil, "Secrets of the staging namespace with which to pull those images")
	envFlag(flags, "tools-image", "virtio-win-image", "image-pull-secrets")
	uploadProxyFlags(flags, &options.CDINamespace, &options.UploadProxyURL, &options.UploadProxyCAFile)
	envFlag(flags, "staging-namespace", "forklift-namespace", "inventory-url", "inventory-ca-file", "inventory-server-name")
}

func uploadProxyFlags(flags *pflag.FlagSet, namespace, url, caFile *string) {
	flags.StringVar(namespace, "cdi-namespace", worker.DefaultCDINamespace, "namespace of CDI's upload proxy")
	flags.StringVar(url, "upload-proxy-url", "", "address of CDI's upload proxy, instead of the one that the cluster gives")
	flags.StringVar(caFile, "upload-proxy-ca-file", "", "CA of CDI's upload proxy, beside those that the cluster gives")
	envFlag(flags, "cdi-namespace", "upload-proxy-url", "upload-proxy-ca-file")
}

func adaptFlag(cmd *cobra.Command, mode *string) {
	cmd.Flags().StringVar(mode, "adapt", "", "what to change in the copy of the guest: auto (the default; only what would fail), none or virt-v2v")
	choices(cmd, "adapt", api.AdaptAuto, api.AdaptNone, api.AdaptVirtV2V)
}
