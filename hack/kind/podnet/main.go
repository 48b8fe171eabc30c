//go:build linux

// Command podnet is the network plugin of the locally built kind node. Like
// kindnet, whose image cannot be pulled, it configures the ptp and portmap CNI
// plugins for its node's pod ranges, and routes the other nodes' ranges to them.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"time"

	"github.com/vishvananda/netlink"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

const (
	configFile = "/etc/cni/net.d/10-podnet.conflist"
	config     = `{"cniVersion": "1.0.0", "name": "podnet", "plugins": [
  {"type": "ptp", "ipMasq": true, "ipam": {"type": "host-local", "dataDir": "/run/cni-ipam-state", "ranges": %s, "routes": %s}},
  {"type": "portmap", "capabilities": {"portMappings": true}}
]}
`
)

func main() {
	cluster, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	nodes := corev1.NewForConfigOrDie(cluster).Nodes()
	for ; ; time.Sleep(2 * time.Second) {
		if err := sync(nodes, os.Getenv("NODE_NAME")); err != nil {
			log.Print(err)
		}
	}
}

func sync(nodes corev1.NodeInterface, self string) error {
	list, err := nodes.List(context.Background(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range list.Items {
		if node.Name == self {
			err = errors.Join(err, configure(node.Spec.PodCIDRs))
		} else {
			err = errors.Join(err, route(node))
		}
	}
	return err
}

// configure writes the CNI configuration once. A node keeps its pod ranges for life.
func configure(podCIDRs []string) error {
	if _, err := os.Stat(configFile); err == nil || len(podCIDRs) == 0 {
		return nil
	}
	var (
		ranges [][]map[string]string
		routes []map[string]string
	)
	for _, cidr := range podCIDRs {
		ip, _, err := net.ParseCIDR(cidr)
		if err != nil {
			return err
		}
		everywhere := "0.0.0.0/0"
		if ip.To4() == nil {
			everywhere = "::/0"
		}
		ranges = append(ranges, []map[string]string{{"subnet": cidr}})
		routes = append(routes, map[string]string{"dst": everywhere})
	}
	rangesJSON, _ := json.Marshal(ranges) // strings cannot fail
	routesJSON, _ := json.Marshal(routes)
	return os.WriteFile(configFile, fmt.Appendf(nil, config, rangesJSON, routesJSON), 0o644)
}

// route sends each of a node's pod ranges to its address of the same family.
func route(node v1.Node) error {
	for _, cidr := range node.Spec.PodCIDRs {
		_, pods, err := net.ParseCIDR(cidr)
		if err != nil {
			return err
		}
		for _, address := range node.Status.Addresses {
			via := net.ParseIP(address.Address)
			if address.Type != v1.NodeInternalIP || (via.To4() == nil) != (pods.IP.To4() == nil) {
				continue
			}
			if err := netlink.RouteReplace(&netlink.Route{Dst: pods, Gw: via}); err != nil {
				return fmt.Errorf("routing %s to %s: %w", pods, via, err)
			}
		}
	}
	return nil
}
