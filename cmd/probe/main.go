// Command probe is the helper that runs in users' pods. It checks an assigned port as the
// kubelet checks a declared one, and writes assigned ports into configuration files.
package main

import (
	"context"
	"fmt"
	"os"

	"hostports.dev/scheduler/internal/probe"
)

func main() {
	process := probe.Process{LookupEnv: os.LookupEnv, Root: "/", Log: os.Stdout}
	if err := process.Run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err) // admission has the kubelet make this the termination message
		os.Exit(1)
	}
}
