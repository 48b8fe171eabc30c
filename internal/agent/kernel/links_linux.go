package kernel

import (
	"cmp"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"

	rawnetlink "github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"
)

// findLinks returns, for each address, the index of the node's interface whose other end has that address.
// It asks the kernel about the pods' network namespaces, so the answer is the same for any network plugin that uses veth pairs.
func findLinks(addresses sets.Set[netip.Addr]) (_ map[netip.Addr]int, err error) {
	if len(addresses) == 0 {
		return nil, nil
	}
	var links []netlink.Link
	if err := retry.OnError(retry.DefaultRetry, func(err error) bool { return errors.Is(err, netlink.ErrDumpInterrupted) }, func() (err error) {
		links, err = netlink.LinkList()
		return err
	}); err != nil {
		return nil, err
	}
	conn, err := rawnetlink.Dial(unix.NETLINK_ROUTE, &rawnetlink.Config{Strict: true})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()

	// A new address is most likely behind the newest interface.
	slices.SortFunc(links, func(a, b netlink.Link) int { return cmp.Compare(b.Attrs().Index, a.Attrs().Index) })
	found := map[netip.Addr]int{}
	for _, link := range links {
		if len(found) == len(addresses) {
			break
		}
		behind, err := addressesBehind(conn, link.Attrs())
		if err != nil {
			return nil, err
		}
		for _, address := range behind {
			if addresses.Has(address) {
				found[address] = cmp.Or(found[address], link.Attrs().Index)
			}
		}
	}
	return found, nil
}

// addressesBehind returns the addresses of an interface's other end, if that is in another network namespace.
func addressesBehind(conn *rawnetlink.Conn, link *netlink.LinkAttrs) (addresses []netip.Addr, _ error) {
	if link.NetNsID < 0 || link.ParentIndex == 0 {
		return nil, nil
	}
	filter := nl.NewIfAddrmsg(unix.AF_UNSPEC)
	filter.Index = uint32(link.ParentIndex)
	namespace := nl.NewRtAttr(unix.IFA_TARGET_NETNSID, binary.NativeEndian.AppendUint32(nil, uint32(link.NetNsID)))
	replies, err := conn.Execute(rawnetlink.Message{
		Header: rawnetlink.Header{Type: unix.RTM_GETADDR, Flags: rawnetlink.Request | rawnetlink.Dump},
		Data:   slices.Concat(filter.Serialize(), namespace.Serialize()),
	})
	// The namespace or the interface has just gone, or it is outside a node that is itself a container.
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENODEV) || errors.Is(err, unix.EACCES) {
		return nil, nil
	}
	for _, reply := range replies {
		if len(reply.Data) < unix.SizeofIfAddrmsg {
			continue
		}
		// IFA_ADDRESS is the peer's address where IFA_LOCAL is present too.
		data := reply.Data[unix.SizeofIfAddrmsg:]
		address, ok := netip.AddrFromSlice(attribute(data, unix.IFA_LOCAL))
		if !ok {
			address, _ = netip.AddrFromSlice(attribute(data, unix.IFA_ADDRESS))
		}
		addresses = append(addresses, address)
	}
	return addresses, err
}
