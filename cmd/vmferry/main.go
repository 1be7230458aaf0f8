// Command vmferry imports vSphere VMs into Cozystack.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/vmferry/vmferry/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the program at once.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Main(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
