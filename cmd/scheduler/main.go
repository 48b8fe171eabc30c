// Command scheduler is kube-scheduler with the HostPorts plugin.
package main

import (
	"os"

	"k8s.io/component-base/cli"

	"hostports.dev/scheduler/internal/kube/collector"
	"hostports.dev/scheduler/pkg/command"
)

func main() {
	collector.Pace{MinHeap: 128 << 20, MinPercent: 100}.Keep()
	os.Exit(cli.Run(command.New()))
}
