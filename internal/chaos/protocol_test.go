package chaos

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// chunks is for MySQL and Redis, whose clients write a request at once and then wait.
type chunks struct{ last atomic.Pointer[[]byte] }

func speakChunks(*proxy) protocol { return new(chunks) }

func readChunk(conn net.Conn) ([]byte, error) {
	var buffer [16 << 10]byte
	n, err := conn.Read(buffer[:])
	return slices.Clone(buffer[:n]), err
}

func (c *chunks) readRequest(client net.Conn) (message, error) {
	data, err := readChunk(client)
	c.last.Store(&data)
	return message{request: data, family: commitTalk}, err
}

func (c *chunks) readReply(server net.Conn) (message, []byte, error) {
	data, err := readChunk(server)
	m := message{family: commitTalk}
	if request := c.last.Swap(nil); request != nil {
		m.request = *request
	}
	return m, data, err
}

// kafka replaces the brokers' advertised addresses with the proxy's, so that no request goes around it.
type kafka struct {
	proxy         *proxy
	inTransaction *atomic.Bool // of the process, over all its connections
	pending       chan message
}

func speakKafka() func(*proxy) protocol {
	inTransaction := new(atomic.Bool)
	return func(p *proxy) protocol { return &kafka{p, inTransaction, make(chan message, 1024)} }
}

func readFrame(conn net.Conn) ([]byte, error) {
	var size [4]byte
	if _, err := io.ReadFull(conn, size[:]); err != nil {
		return nil, err
	}
	frame := append(size[:], make([]byte, binary.BigEndian.Uint32(size[:]))...)
	_, err := io.ReadFull(conn, frame[len(size):])
	return frame, err
}

// A request is size (4 bytes) | key (2) | version (2) | correlation id (4) | client id's length (2) | client id.
func (m message) key() kmsg.Key  { return kmsg.Key(binary.BigEndian.Uint16(m.request[4:])) }
func (m message) version() int16 { return int16(binary.BigEndian.Uint16(m.request[6:])) }

// hasTransactionalID looks at the first field of a Produce request, after the header's empty tags.
func (m message) hasTransactionalID() bool {
	return m.request[14+int(binary.BigEndian.Uint16(m.request[12:]))+1] != 0
}

func (k *kafka) readRequest(client net.Conn) (m message, err error) {
	if m.request, err = readFrame(client); err != nil {
		return m, err
	}
	switch key := m.key(); {
	case key == kmsg.InitProducerID:
		k.inTransaction.Store(false)
	case key == kmsg.Produce && m.hasTransactionalID(), key == kmsg.AddPartitionsToTxn,
		key == kmsg.AddOffsetsToTxn, key == kmsg.TxnOffsetCommit, key == kmsg.EndTxn:
		m.family, m.opens = commitTalk, !k.inTransaction.Swap(key != kmsg.EndTxn) && key != kmsg.EndTxn
	case key == kmsg.Heartbeat, key == kmsg.JoinGroup:
		m.family = groupTalk
	case key == kmsg.Fetch:
		m.family = fetchTalk
	}
	k.pending <- m
	return m, nil
}

func (k *kafka) readReply(server net.Conn) (message, []byte, error) {
	frame, err := readFrame(server)
	if err != nil {
		return message{}, nil, err
	}
	m := <-k.pending
	if key := m.key(); key != kmsg.Metadata && key != kmsg.FindCoordinator && key != kmsg.Produce {
		return m, frame, nil
	}
	response, header := m.key().Response(), 8
	if response.SetVersion(m.version()); response.IsFlexible() {
		header++
	}
	if err := response.ReadFrom(frame[header:]); err != nil {
		return m, nil, err
	}
	switch r := response.(type) {
	case *kmsg.MetadataResponse:
		for i := range r.Brokers {
			k.redirect(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.ProduceResponse:
		for i := range r.Brokers {
			k.redirect(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.FindCoordinatorResponse:
		k.redirect(&r.Host, &r.Port)
		for i := range r.Coordinators {
			k.redirect(&r.Coordinators[i].Host, &r.Coordinators[i].Port)
		}
	}
	frame = response.AppendTo(slices.Clone(frame[:header]))
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return m, frame, nil
}

func (k *kafka) redirect(host *string, port *int32) {
	if *host != "" {
		address, _ := net.ResolveTCPAddr("tcp", k.proxy.addressOf(net.JoinHostPort(*host, strconv.Itoa(int(*port)))))
		*host, *port = address.IP.String(), int32(address.Port)
	}
}
