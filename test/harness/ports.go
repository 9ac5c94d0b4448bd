package harness

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

const loopback = "127.0.0.1"

// Ports come from below the ephemeral range, so that no outgoing connection takes one while its server restarts.
const firstPort, portCount = 20000, 12000

// claims keeps the UDP twin of each port handed out bound, which tells every other user of this package,
// in any process, that the TCP port is spoken for even while nothing listens on it.
var claims struct {
	sync.Mutex
	sockets []net.PacketConn
}

// FreePort returns a loopback port that stays this process's own until it exits.
func FreePort() (int, error) {
	var err error
	for range 100 {
		port := firstPort + rand.IntN(portCount)
		if err = claim(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("no free port on %s: %w", loopback, err)
}

func claim(port int) error {
	twin, err := net.ListenPacket("udp", address(port))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address(port))
	if err != nil {
		return errors.Join(err, twin.Close())
	}
	claims.Lock()
	defer claims.Unlock()
	claims.sockets = append(claims.sockets, twin)
	return listener.Close()
}

func freePorts(ports ...*int) (err error) {
	for _, port := range ports {
		if *port != 0 {
			continue
		}
		if *port, err = FreePort(); err != nil {
			return err
		}
	}
	return nil
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
