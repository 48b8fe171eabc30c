//go:build linux

// Command server is the workload of the end-to-end tests. It answers under
// $POD_NAME on the ports in its arguments. With none, it serves as a pause container.
// If $EXIT_PORT is set, it outlasts a signal until somebody connects to that port.
// If $HTTP_PORT is set, it answers HTTP there: see routes.
//
// With the argument find-table or delete-table, it does that to the agent's nftables table and exits.
package main

import (
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/google/nftables"

	"hostports.dev/scheduler/internal/ports/portset"
	"hostports.dev/scheduler/test/e2e/echo"
)

func main() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	args := strings.Join(os.Args[1:], ",")
	if action, ok := strings.CutSuffix(args, "-table"); ok {
		if err := onTable(action); err != nil {
			log.Fatal(err)
		}
		return
	}
	ports, err := portset.Parse(args)
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range ports.Ranges() {
		for port := int(r.First); port <= int(r.Last); port++ {
			if _, err := echo.Serve(os.Getenv("POD_NAME"), port); err != nil {
				log.Fatal(err)
			}
		}
	}
	if port := os.Getenv("HTTP_PORT"); port != "" {
		go func() { log.Fatal(http.ListenAndServe(":"+port, routes())) }()
	}
	log.Printf("listening on [%s]", ports)
	<-stop
	if port := os.Getenv("EXIT_PORT"); port != "" {
		listener, err := net.Listen("tcp", ":"+port)
		if err == nil {
			_, err = listener.Accept()
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}

// routes answers any other path with 200, until a request for /hang makes it stop answering those.
func routes() http.Handler {
	var hung atomic.Bool
	mux := http.NewServeMux()
	mux.HandleFunc("/hang", func(http.ResponseWriter, *http.Request) { hung.Store(true) })
	mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) {
		if hung.Load() {
			<-r.Context().Done()
		}
	})
	// The kubelet copies this file into the container's status.
	mux.HandleFunc("/goodbye", func(http.ResponseWriter, *http.Request) {
		if err := os.WriteFile("/dev/termination-log", []byte("goodbye"), 0o600); err != nil {
			log.Print(err)
		}
	})
	mux.Handle("/config/", http.StripPrefix("/config", http.FileServer(http.Dir("/config"))))
	mux.HandleFunc("/mounts", func(w http.ResponseWriter, _ *http.Request) {
		mounts, _ := os.ReadFile("/proc/self/mountinfo") // the client reports an empty answer
		_, _ = w.Write(mounts)
	})
	return mux
}

func onTable(action string) error {
	var conn nftables.Conn
	table, err := conn.ListTableOfFamily("hostports", nftables.TableFamilyINet)
	if err != nil || action != "delete" {
		return err
	}
	conn.DelTable(table)
	return conn.Flush()
}
