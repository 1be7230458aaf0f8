package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vmferry/vmferry/internal/adapter/source"
	"github.com/vmferry/vmferry/k8sclient"
	"github.com/vmferry/vmferry/starter"
	"github.com/vmferry/vmferry/worker"
)

const dialTimeout = 10 * time.Second

type clusterFlags struct{ kubeconfig, context, namespace string }

func (a *app) kubeconfigFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.cluster.kubeconfig, "kubeconfig", "", "kubeconfig file (default $KUBECONFIG or ~/.kube/config)")
	flags.StringVar(&a.cluster.context, "context", "", "kubeconfig context")
}

func (a *app) clusterFlags(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	a.kubeconfigFlags(flags)
	flags.StringVar(&a.cluster.namespace, "control-namespace", worker.DefaultControlNamespace, "namespace of sources, records and Forklift's objects")
	envFlag(flags, "control-namespace")
}

// kubeConfig reads a kubeconfig as kubectl does, or the pod's own account.
func (a *app) kubeConfig() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = a.cluster.kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: a.cluster.context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, usagef("no cluster is configured: set KUBECONFIG or pass --kubeconfig")
	}
	if err != nil {
		return nil, usagef("read the kubeconfig: %w", err)
	}
	config.UserAgent = "vmferry/" + version()
	return config, nil
}

func dialTemporal(ctx context.Context, logs slog.Handler, adjust ...func(*client.Options)) (temporal client.Client, namespace string, err error) {
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return nil, "", usagef("read Temporal's settings: %w", err)
	}
	options.Logger = log.NewStructuredLogger(slog.New(logs))
	for _, change := range adjust {
		change(&options)
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if temporal, err = client.DialContext(ctx, options); err != nil {
		return nil, "", fmt.Errorf("cannot reach Temporal at %s (set TEMPORAL_ADDRESS, or start one with `make run`): %w",
			cmp.Or(options.HostPort, client.DefaultHostPort), err)
	}
	return temporal, cmp.Or(options.Namespace, client.DefaultNamespace), nil
}

func withStarter(ctx context.Context, do func(*starter.Client) error) error {
	temporal, _, err := dialTemporal(ctx, slog.DiscardHandler)
	if err != nil {
		return err
	}
	defer temporal.Close()
	return do(starter.New(temporal))
}

// completeID offers the ids of imports.
func completeID(cmd *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	if len(args) == 0 {
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		// With no Temporal there is nothing to offer, and nowhere to say so.
		_ = withStarter(ctx, func(c *starter.Client) (err error) {
			ids, err = c.ListImports(ctx, defaultListLimit)
			return err
		})
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) withSources(do func(source.Store) error) error {
	config, err := a.kubeConfig()
	if err != nil {
		return err
	}
	kube, err := k8sclient.New(config)
	if err != nil {
		return err
	}
	defer kube.Close()
	return do(source.Store{Kube: kube, Namespace: a.cluster.namespace})
}
