package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"google.golang.org/protobuf/proto"

	"nativehook/configs"
	"nativehook/internal/formats/pb"
	"nativehook/internal/openharmony/hiprofiler"
	"nativehook/writer"
)

// PluginOptions say where the plugin finds hiprofilerd and the stock clients.
type PluginOptions struct {
	Socket     string // hiprofilerd's; the usual one when empty
	HookSocket HookSocketOptions
	// Session returns the options for a config from hiprofilerd, with the config still unresolved.
	Session func(*configs.Config) Options
}

// A plugin runs one session at a time, as hiprofilerd commands.
type plugin struct {
	PluginOptions
	link  *hiprofiler.Link
	state hiprofiler.State

	server    *HookSocket
	recording *Selection // nil once it is finished
	pids      []int
}

// RunPlugin serves hiprofilerd as the nativehook plugin, until that or the context ends.
func RunPlugin(ctx context.Context, options PluginOptions) error {
	link, err := hiprofiler.Register(cmp.Or(options.Socket, hiprofiler.Socket), writer.DataRecord)
	if err != nil {
		return err
	}
	defer link.Close()
	defer context.AfterFunc(ctx, link.Interrupt)()
	p := &plugin{PluginOptions: options, link: link, state: hiprofiler.Registered}
	cleanUpAfterKill(options.HookSocket.Socket, p.warnf)
	for err == nil {
		err = p.serveCommand()
	}
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return p.destroy()
	}
	return errors.Join(fmt.Errorf("talking to hiprofilerd: %w", err), p.destroy())
}

// serveCommand returns only the link's errors. hiprofilerd learns of others from our state.
func (p *plugin) serveCommand() error {
	command, err := p.link.Next()
	if err != nil {
		return err
	}
	if err := p.obey(command); err != nil {
		p.warnf("%v", err)
	}
	return p.link.Reply(command, p.state)
}

func (p *plugin) obey(command *pb.GetCommandResponse) error {
	switch {
	case command.CreateSessionCmd != nil:
		if err := p.destroy(); err != nil {
			p.warnf("%v", err)
		}
		if err := p.create(command.CreateSessionCmd); err != nil {
			return errors.Join(err, p.destroy())
		}
		p.state = hiprofiler.Loaded
	case command.DestroySessionCmd != nil:
		return p.destroy()
	case p.recording == nil:
	case command.StartSessionCmd != nil && p.state == hiprofiler.Loaded:
		if err := p.recording.choose(p.pids); err != nil {
			return err
		}
		p.state = hiprofiler.InSession
		return p.recording.session.Begin()
	case command.StopSessionCmd != nil:
		p.state = hiprofiler.Loaded
		return p.finish()
	case command.RefreshSessionCmd != nil && p.writesToRing():
		// hiprofilerd has begun a new file, which needs every definition again.
		out := p.recording.session.files.First
		out.Lock()
		defer out.Unlock()
		out.Trace.EndPart()
	}
	return nil
}

func (p *plugin) writesToRing() bool {
	return p.recording != nil && p.recording.session.options.sink != nil
}

func (p *plugin) create(command *pb.GetCommandResponse_Create) (err error) {
	var ring *hiprofiler.Ring
	if sizes := command.BufferSizes; len(sizes) > 0 && sizes[0] != 0 {
		ring, err = p.link.ReceiveRing(sizes[0])
		if err != nil {
			return err
		}
		defer func() {
			if !p.writesToRing() {
				_ = ring.Close() // no session has taken it
			}
		}()
	}
	options, err := p.sessionOptions(command, ring)
	if err != nil {
		return err
	}
	pids, awaited := Selected(options.Config.Hook)
	if len(pids) == 0 && awaited == "" {
		return errors.New("the config names no process")
	}
	p.server, err = OpenHookSocket(p.HookSocket)
	if err != nil {
		return err
	}
	session, err := NewSession(options)
	if err != nil {
		return err
	}
	// hiprofilerd starts a session in a second step, but an awaited app may start before that.
	p.recording, p.pids = session.newRecording(p.server), pids
	return p.recording.await(awaited)
}

func (p *plugin) sessionOptions(command *pb.GetCommandResponse_Create, ring *hiprofiler.Ring) (options Options, err error) {
	hook := new(pb.NativeHookConfig)
	if len(command.PluginConfigs) == 0 || proto.Unmarshal(command.PluginConfigs[0].ConfigData, hook) != nil {
		return options, errors.New("hiprofilerd sent no NativeHookConfig")
	}
	options = p.Session(configs.FromProto(hook))
	options.InApp = UsesOwnInApp("")
	if options.InApp {
		options.Config, err = ResolveInApp(options.Config, true)
	} else {
		options.Config, err = ResolveStock(options.Config, p.HookSocket.Release, true)
	}
	if err != nil {
		return options, err
	}
	for _, note := range options.Config.Notes {
		p.warnf("%s", note)
	}
	switch {
	case hook.SaveFile && hook.FileName == "":
		return options, errors.New("save_file needs file_name")
	case hook.SaveFile:
		options.Config.Output = cmp.Or(options.Config.Output, hook.FileName)
	case ring == nil:
		return options, errors.New("the request has no buffers, so the recording would go nowhere")
	default:
		options.sink = ring
	}
	return options, nil
}

func (p *plugin) finish() error {
	if p.recording == nil {
		return nil
	}
	defer func() { p.recording = nil }()
	return p.recording.Finish()
}

func (p *plugin) destroy() error {
	err := p.finish()
	if p.server != nil {
		err = errors.Join(err, p.server.Close())
	}
	p.server, p.state = nil, hiprofiler.Registered
	return err
}

func (p *plugin) warnf(format string, args ...any) {
	p.HookSocket.Warn(fmt.Sprintf(format, args...))
}
