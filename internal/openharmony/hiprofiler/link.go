// Package hiprofiler is a plugin's end of the socket and the ring to hiprofilerd, the
// OpenHarmony service that hiprofiler_cmd and the IDE talk to.
package hiprofiler

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"nativehook/internal/formats/pb"
)

// Socket is where hiprofilerd listens.
const Socket = "/dev/unix/socket/hiprofiler_unix_socket"

// The types of frame.
const (
	serviceFrame    = 0x00000001
	registerFrame   = 0x10000000
	registeredFrame = 0x10000001
	unregisterFrame = 0x10000002
	commandFrame    = 0x10000005
	resultFrame     = 0x10000006
)

const (
	frameHeader   = 8
	maxFrameBytes = 1 << 20
	answerLimit   = 5 * time.Second
	// replyDelay lets hiprofilerd begin to wait for a reply, which it would otherwise miss.
	replyDelay = 10 * time.Millisecond
)

// A State is how far a plugin's session has come.
type State uint32

// The states.
const (
	Registered State = iota + 1
	Loaded
	InSession
)

// A Link is a registered plugin's connection. It reads exact lengths, since a buffer would swallow descriptors.
type Link struct {
	conn *net.UnixConn
	id   uint32
}

// Register connects to hiprofilerd as the plugin with this name.
func Register(socket, name string) (*Link, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return nil, fmt.Errorf("cannot reach hiprofilerd at %s: %w", socket, errors.Unwrap(err))
	}
	l, service := &Link{conn: conn}, make([]byte, 64)
	copy(service, "IPluginService")
	_ = conn.SetReadDeadline(time.Now().Add(answerLimit))
	var response pb.RegisterPluginResponse
	err = errors.Join(l.write(serviceFrame, service), l.send(registerFrame, &pb.RegisterPluginRequest{RequestId: 1, Path: name, Name: name}))
	if err == nil {
		err = l.receive(registeredFrame, &response)
	}
	if err == nil && response.Status != 1 {
		err = errors.New("it refused")
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("cannot register with hiprofilerd: %w; if an earlier %s plugin was killed, restart hiprofilerd", err, name)
	}
	l.id = response.PluginId
	return l, conn.SetReadDeadline(time.Time{})
}

func (l *Link) write(kind uint32, body []byte) error {
	frame := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, kind), uint32(frameHeader+len(body)))
	_ = l.conn.SetWriteDeadline(time.Now().Add(answerLimit))
	_, err := l.conn.Write(append(frame, body...))
	return err
}

func (l *Link) send(kind uint32, message proto.Message) error {
	body, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	return l.write(kind, body)
}

// receive skips frames of other types, such as heartbeats.
func (l *Link) receive(kind uint32, message proto.Message) error {
	for {
		var header [frameHeader]byte
		if _, err := io.ReadFull(l.conn, header[:]); err != nil {
			return err
		}
		size := binary.LittleEndian.Uint32(header[4:])
		if size < frameHeader || size > maxFrameBytes {
			return fmt.Errorf("a frame claims %d bytes", size)
		}
		body := make([]byte, size-frameHeader)
		if _, err := io.ReadFull(l.conn, body); err != nil {
			return err
		}
		if binary.LittleEndian.Uint32(header[:]) == kind {
			return proto.Unmarshal(body, message)
		}
	}
}

// Next waits for a command. Its error is io.EOF when hiprofilerd has gone, or after Interrupt.
func (l *Link) Next() (*pb.GetCommandResponse, error) {
	command := new(pb.GetCommandResponse)
	return command, l.receive(commandFrame, command)
}

// Interrupt ends Next, from any goroutine. We can still write.
func (l *Link) Interrupt() { _ = l.conn.CloseRead() }

// Reply answers a command.
func (l *Link) Reply(command *pb.GetCommandResponse, state State) error {
	time.Sleep(replyDelay)
	return l.send(resultFrame, &pb.NotifyResultRequest{
		RequestId: 1, CommandId: command.CommandId,
		Result: []*pb.NotifyResultRequest_Result{{Status: &pb.NotifyResultRequest_State{State: uint32(state)}}},
	})
}

func (l *Link) receiveDescriptor() (int, error) {
	_ = l.conn.SetReadDeadline(time.Now().Add(answerLimit))
	defer func() { _ = l.conn.SetReadDeadline(time.Time{}) }()
	control := make([]byte, unix.CmsgLen(4)) // room for one, so that the kernel closes any others
	_, n, _, _, err := l.conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return -1, err
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:n]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return fds[0], nil
		}
	}
	return -1, errors.New("hiprofilerd sent no descriptor")
}

// Close unregisters. Otherwise hiprofilerd would keep the name for a dead connection.
func (l *Link) Close() error {
	_ = l.send(unregisterFrame, &pb.UnregisterPluginRequest{RequestId: 1, PluginId: l.id}) // it may have gone first
	return l.conn.Close()
}
